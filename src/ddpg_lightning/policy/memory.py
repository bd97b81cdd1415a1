"""What a policy remembers between steps, and what its actor is shown of that.

A frame is what one decision sees: each tracked error, each error's integral, the last action, and
the observation. A state has the steps left for the held vector, that vector, and the stacked
frames, oldest first. It is all zeros when an episode begins.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import PolicyConfig
from ddpg_lightning.envs.spaces.actions import ActionAdapter, BoxActions, DiscreteActions
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.guard import Guard
from ddpg_lightning.text import count_of, did_you_mean, nearest

# An integral is bounded at this many times its error's size under random actions.
INTEGRAL_STEPS = 10
ROUNDING_ULPS = 4


class PolicyMemory:
    def __init__(
        self,
        config: PolicyConfig,
        observations: ObservationAdapter,
        actions: ActionAdapter,
        names: Sequence[str | None] = (),
        action_names: Sequence[str | None] = (),
    ) -> None:
        rules = config.guard
        self.guard = Guard(rules, observations, actions, names, action_names) if rules else None
        if config.stack == 1 and not all(image.is_stacked for image in observations.images):
            config = dataclasses.replace(config, stack=2)  # one image shows no movement
        self.config, self.actions, self.pixels = config, actions, observations.pixels
        self.pairs = tracked_pairs(config.track, observations, names)
        self.integral_bounds = np.ones(len(self.pairs))
        self.moves = largest_moves(config.max_move, actions) if config.max_move else None
        self.sees_action = config.past_actions or self.moves is not None
        self.context_size = 2 * len(self.pairs) + self.sees_action * actions.size
        self.frame_size = self.context_size + observations.size
        self.input_size = config.stack * self.frame_size
        self.state_size = 1 + actions.size + self.input_size
        self.is_needed = bool(self.context_size) or max(config.action_repeat, config.stack) > 1

    def held(self, state: np.ndarray) -> np.ndarray:
        return state[..., 1 : 1 + self.actions.size]

    def last_decision_factor(self, steps: int) -> float:
        """Makes up the reward of a held action that a time limit cut short, after so many steps."""
        repeat = self.config.action_repeat
        return repeat / (steps % repeat or repeat)

    def is_holding(self, state: np.ndarray) -> bool:
        return bool(state[0] > 1)

    def frame(self, state: np.ndarray, observation: np.ndarray) -> np.ndarray:
        """Returns the frame that the next decision sees."""
        if not self.context_size:
            return observation
        errors = observation[self.pairs[:, 1]] - observation[self.pairs[:, 0]]
        integrals = state[-self.frame_size :][len(errors) : 2 * len(errors)] + errors
        parts = [
            errors,
            np.minimum(np.maximum(integrals, -self.integral_bounds), self.integral_bounds),
        ]
        if self.sees_action:
            held, actions = self.held(state), self.actions
            if state[0] and isinstance(actions, DiscreteActions):
                held = actions.vector_of(actions.best(held))
            parts.append(held)
        return np.concatenate([*parts, observation])

    def choice_for(self, state: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """What the actor must give for this vector to be acted on."""
        return vector if self.moves is None else (vector - self.held(state)) / self.moves

    @property
    def limits_choices(self) -> bool:
        return bool(self.guard and self.guard.has_limits and isinstance(self.actions, BoxActions))

    def allowed_choices(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest output of the actor that the guard leaves as it is."""
        assert self.guard
        frame, size = inputs[..., -self.frame_size :], self.actions.size
        low, high, _ = self.guard.verdict(frame[..., self.context_size :])
        ends = np.array(
            [
                np.where(low > self.guard.low, self.actions.vectors_of(low), -np.inf),
                np.where(high < self.guard.high, self.actions.vectors_of(high), np.inf),
            ]
        )
        if self.moves is not None:
            ends = (ends - frame[..., self.context_size - size : self.context_size]) / self.moves
        low, high = ends.clip(-1, 1).astype(np.float32)
        return low, high

    def advance(
        self, state: np.ndarray, observation: np.ndarray, decide: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Move `state` on by one step, in place, and give the vector to act on."""
        held, stacked, size = self.held(state), state[-self.input_size :], self.frame_size
        if self.is_holding(state):
            state[0] -= 1
            return held
        frame = self.frame(state, observation)
        if self.config.stack > 1:
            stacked[:-size] = stacked[size:] if state[0] else np.tile(frame, self.config.stack - 1)
        stacked[-size:] = frame
        vector = decide(stacked)
        if self.moves is not None:  # the actor chooses the move
            vector = np.minimum(np.maximum(held + self.moves * vector, -1), 1)
        held[:], state[0] = vector, self.config.action_repeat
        return held

    def hold_limited(self, state: np.ndarray, observation: np.ndarray, action: Any) -> Any:
        """Holds the action as the guard leaves it, so that the next move starts there. Gives it."""
        if self.is_needed and self.guard and self.guard.has_limits:
            action = self.guard.limited(observation, action)
            self.held(state)[:] = self.actions.vector_of(action)
        return action

    def step(
        self, state: np.ndarray, observation: np.ndarray, decide: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`advance` and `hold_limited`. It gives the vector from before the guard."""
        vector = self.advance(state, observation, decide).copy()
        if self.guard:
            self.hold_limited(state, observation, self.actions.best(vector))
        return vector


def tracked_pairs(
    track: list[list[str | int]], observations: ObservationAdapter, names: Sequence[str | None]
) -> np.ndarray:
    """[pairs, 2] places in the flat observation: the measured, and the wanted."""
    places = observations.labels(names) if track else {}

    def place_of(component: str | int) -> int:
        labels = list(places)
        if isinstance(component, int) and not 0 <= component < len(labels):
            raise InputError(
                f"policy.track: the observation has {count_of(len(labels), 'component')}, counted "
                f"from 0; got {component}"
            )
        label = labels[component] if isinstance(component, int) else component
        if label not in places:
            hint = did_you_mean(nearest(label, labels)) or f" It has {', '.join(labels[:20])}."
            raise InputError(
                f"policy.track: the observation has no '{label}'.{hint} env.names gives names."
            )
        if (place := places[label]) is None:
            raise InputError(f"policy.track: {label} is a choice, which has no error")
        return place

    pairs = np.array([list(map(place_of, pair)) for pair in track], int).reshape(-1, 2)
    if (pairs[:, 0] == pairs[:, 1]).any():
        raise InputError("policy.track: a pair names one component twice")
    return pairs


def largest_moves(max_move: float | list[float], actions: ActionAdapter) -> np.ndarray:
    """Returns `max_move` on the actor's scale, a little short to allow for rounding."""
    if not isinstance(actions, BoxActions) or actions.is_integer:
        raise InputError(
            f"policy.max_move needs a Box of floats as action; got {actions.space}. For fewer "
            "switches, set require.movement.max."
        )
    if isinstance(max_move, list) and len(max_move) != actions.size:
        raise InputError(
            f"policy.max_move has {count_of(len(max_move), 'number')}, but the action has "
            f"{count_of(actions.size, 'component')}"
        )
    largest = np.maximum(np.abs(actions.low), np.abs(actions.high)).astype(actions.space.dtype)
    rounding = np.spacing(largest) + np.spacing(actions.half_range.astype(np.float32))
    moves = np.array(max_move) - ROUNDING_ULPS * rounding.astype(float)
    if (moves <= 0).any():
        raise InputError(
            f"policy.max_move is finer than an action in {actions.space.dtype} can move"
        )
    return np.minimum(moves / np.where(actions.half_range > 0, actions.half_range, 1), 2.0)
