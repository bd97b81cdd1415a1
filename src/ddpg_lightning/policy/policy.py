"""A trained controller."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.envs.spaces.actions import ActionAdapter, flat_numbers
from ddpg_lightning.envs.spaces.masks import ActionMask, flags_of
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.spaces.records import space_difference
from ddpg_lightning.errors import InputError, RunError
from ddpg_lightning.policy.familiar import region_of_ranges
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.policy.operations import Operation, numpy_actor
from ddpg_lightning.policy.status import Status

STATE_NOT_PASSED = (
    "This policy has a memory, and takes a call with no state for an "
    "episode's start. Write action, state = policy.predict(observation, state)."
)
MASK_REMEDY = "Pass it, as in policy(observation, action_masks=mask)."
NOT_AHEAD = "DO NOT INSTALL THIS POLICY: even on the model, it is not clearly better than {}."
FALLBACK_REMEDY = "Pass your controller, as in load_policy(path, fallback=controller)."


class Seen(NamedTuple):
    """Training's flat observations: the range of their numbers, with no pixels, and samples."""

    low: np.ndarray
    high: np.ndarray
    samples: np.ndarray | None = None  # [N, observation]. A shared file has none


@dataclass(eq=False, repr=False)
class Policy:
    """Call it with an observation or a batch, and pass the result to `env.step`."""

    operations: Sequence[Operation]
    observations: ObservationAdapter
    actions: ActionAdapter
    env: EnvConfig
    config: PolicyConfig = field(default_factory=PolicyConfig)
    seen: Seen | None = None
    factory_wrappers: tuple[str, ...] = ()
    integral_bounds: np.ndarray | None = None  # of `policy.track`
    is_trained: bool = True
    broken_bounds: tuple[str, ...] = ()  # in its evaluation, each in words that follow "the bound"
    unchecked_bounds: tuple[str, ...] = ()  # its run's, by name, if it was saved unevaluated
    # From a flat observation to numbers that all lie in [−1, 1] if it is like the good episodes'.
    familiar: Sequence[Operation] = ()
    fallback: Callable[[Any], Any] | None = None  # the caller's controller, for the guard
    not_ahead_of: str = ""  # in words, a controller that it did not clearly beat on a fitted model

    def __post_init__(self) -> None:
        self.observation_space, self.action_space = self.observations.space, self.actions.space
        self.action_names = self.actions.labels(self.env.action_names)
        names = self.env.names, self.env.action_names
        self.memory = PolicyMemory(self.config, self.observations, self.actions, *names)
        self.guard = self.memory.guard
        # With no good episode on record, the ranges of training stand in.
        seen = self.seen if self.observations.numbers else None
        ranges = region_of_ranges(*seen[:2], self.observations.dtype) if seen else ()
        self.region = self.familiar or ranges
        self.offsets = numpy_actor(self.region)
        if self.integral_bounds is not None:
            self.memory.integral_bounds[:] = self.integral_bounds
        self.input_size = self.memory.input_size
        self.state_size = self.memory.is_needed * self.memory.state_size
        # [..., input] → [..., action], in [−1, 1].
        self.vectors = numpy_actor(self.operations)
        self.mask = (
            ActionMask.of(self.observations, self.actions) if self.env.action_masks else None
        )
        if self.mask:
            self.vectors = self.mask.around(self.vectors)
        self.state: np.ndarray | None = None
        self.had_no_past = False

    def __repr__(self) -> str:
        return f"<policy for {self.env.id}>"

    def __call__(self, observation: Any, action_masks: Any = None) -> Any:
        action, self.state = self.act(observation, self.state, None, action_masks)
        return action

    def reset(self) -> None:
        """An episode begins. Only a policy with a memory cares."""
        self.state = None

    def predict(
        self,
        observation: Any,
        state: np.ndarray | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, np.ndarray | None]:
        """As in Stable-Baselines3: the action, and the state to pass next. It adds no noise."""
        if self.state_size:
            has_no_past = state is None and episode_start is None
            if has_no_past and self.had_no_past:
                warnings.warn(STATE_NOT_PASSED, stacklevel=2)
            self.had_no_past = has_no_past
        return self.act(observation, state, episode_start, action_masks)

    def status(self, observation: Any, action_masks: Any = None) -> Any:
        """Its `Status`, or an array of their numbers for a batch. No memory is read or changed."""
        statuses = self.statuses(self.flatten(observation, action_masks, must_be_usable=False))
        return statuses if statuses.ndim else Status(int(statuses))

    def statuses(self, flat: np.ndarray) -> np.ndarray:
        is_invalid = ~np.isfinite(flat).all(axis=-1)
        is_invalid |= self.mask.is_empty(flat) if self.mask else False
        falls_back = self.guard.verdict(flat)[2] if self.guard else False
        reasons = [is_invalid, falls_back, ~(self.distance(flat) <= 1)]
        return np.select(reasons, [Status.INVALID, Status.FALLBACK, Status.UNFAMILIAR], Status.OK)

    def distance(self, flat: np.ndarray) -> np.ndarray:
        """From the middle of the familiar observations, whose edge is at 1."""
        numbers = flat[..., : self.observations.numbers]
        with np.errstate(all="ignore"):
            return np.abs(self.offsets(numbers)).max(axis=-1) if self.region else 0 * flat[..., 0]

    def flatten(
        self, observation: Any, mask: Any = None, must_be_usable: bool = True
    ) -> np.ndarray:
        size = self.observations.mask_size
        if size and mask is None:
            raise InputError(f"this policy was trained with an action mask. {MASK_REMEDY}")
        if mask is not None and not self.mask:
            raise InputError("this policy was trained with no action mask, and takes none")
        try:
            flat = self.observations.flatten_any(observation, marks_invalid=not must_be_usable)
            if size:
                flat = self.observations.with_mask(flat, flags_of(mask, (*flat.shape[:-1], size)))
            elif self.mask and mask is not None:  # it narrows the one in the observation
                flags = flat[..., self.mask.columns(flat.shape[-1])]
                flags *= flags_of(mask, flags.shape)
            if must_be_usable:
                self.observations.check_finite(flat)
                if self.mask and self.mask.is_empty(flat).any():
                    raise ValueError("the action mask allows no option")
        except ValueError as error:
            raise InputError(str(error)) from None
        return flat

    def act(
        self, observation: Any, state: Any, episode_start: Any = None, mask: Any = None
    ) -> tuple[Any, Any]:
        flat = self.flatten(observation, mask)
        if self.state_size:
            vectors, state = self.advance(flat, self.state_for(flat, state, episode_start))
        else:
            vectors, state = self.vectors(flat), None
        if math.isnan(np.vdot(vectors, vectors)):
            raise InputError("the observation is so large that the policy overflows")
        if flat.ndim == 1:
            return self.guarded(flat, self.actions.best(vectors), observation), state
        rows = zip(flat, map(self.actions.best, vectors), strict=True)
        numbers = np.array([flat_numbers(self.guarded(*row)) for row in rows])
        return self.actions.from_numbers(numbers.reshape(-1, len(self.action_names))), state

    def guarded(self, flat: np.ndarray, action: Any, observation: Any = None) -> Any:
        """What the guard makes of one action. Any fallback is asked at every step."""
        if not self.guard:
            return action
        low, high, falls_back = self.guard.verdict(flat)
        if self.guard.has_fallback and self.is_correction:
            action = np.zeros_like(action) if falls_back else action
        elif self.guard.has_fallback and self.fallback:
            if observation is None:
                observation = self.observations.restored(flat)
            spare = self.fallback(observation)
            try:
                action = self.actions.conformed(spare) if falls_back else action
            except ValueError as error:
                raise RunError(f"the fallback gave {error}") from None
        elif falls_back:
            raise RunError(f"the guard asks for the fallback. {FALLBACK_REMEDY}")
        return self.guard.clipped(action, low, high)

    @property
    def is_correction(self) -> bool:
        return any(wrapper["name"] == "Residual" for wrapper in self.env.wrappers)

    def state_for(self, flat: np.ndarray, state: Any, episode_start: Any) -> np.ndarray:
        shape = (*flat.shape[:-1], self.state_size)
        if state is not None and np.shape(state) != shape:
            raise InputError("the state is that of another batch. Call reset() between episodes.")
        state = np.zeros(shape) if state is None else np.array(state, np.float64)
        if episode_start is not None:
            state[np.reshape(episode_start, shape[:-1]).astype(bool)] = 0
        return state

    def advance(self, flat: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step of a policy that remembers: its vectors, and its next state."""
        rows = state.reshape(-1, self.state_size).copy()
        pairs = zip(rows, np.atleast_2d(flat), strict=True)
        held = np.array([self.memory.step(*pair, self.vectors) for pair in pairs])
        return held.reshape(*state.shape[:-1], self.actions.size), rows.reshape(state.shape)

    def shortcomings(self) -> list[str]:
        """What its run found wrong with it, or left untested, as sentences."""
        found = [] if self.is_trained else ["This policy is UNTRAINED: it predates any update."]
        if self.not_ahead_of:
            found.append(NOT_AHEAD.format(self.not_ahead_of))
        if names := ", ".join(self.unchecked_bounds):
            found.append(f"This policy was NOT CHECKED against its run's bounds ({names}).")
        return found + [f"This policy BROKE the bound {each}." for each in self.broken_bounds]

    def cautions(self) -> list[str]:
        """What anyone who deploys it must know, as sentences."""
        found = self.shortcomings()
        if self.env.id == FITTED_PLANT:
            found.append("It was trained and scored on a fitted model, and not on the plant.")
        wrappers = [wrapper["name"] for wrapper in self.env.wrappers]
        if wrappers == ["Residual"]:
            controller, wrappers = self.env.wrappers[0]["args"].get("controller"), []
            found.append(
                f"Its action is a correction. Clip that of {controller} to the actuator's limits, "
                "add it, and clip again."
            )
        if names := ", ".join([*self.factory_wrappers, *wrappers]):
            found.append(f"It acts through {names}, which the file does not hold.")
        return found

    def misfit(self, observations: ObservationAdapter, actions: ActionAdapter) -> str | None:
        """How these spaces differ from the policy's. An observation's bounds play no part."""
        return space_difference(
            self.observations.space, observations.space, False, "observation space"
        ) or space_difference(self.actions.space, actions.space, True, "action space")
