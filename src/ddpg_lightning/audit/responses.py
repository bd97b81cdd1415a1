"""What the policy and the baseline would do, at a moment of an episode, had one input differed."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.spaces.actions import (
    ActionAdapter,
    BoxActions,
    action_adapter,
    flat_numbers,
)
from ddpg_lightning.errors import RunError
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer
from ddpg_lightning.policy.policy import Policy

Respond = Callable[[np.ndarray], np.ndarray]
"""From flat observations to actions, [N, components]. NaN where there is none."""


class Response(NamedTuple):
    """The controllers' actions on the same observations. Each is [N, action components]."""

    agent: np.ndarray
    unguarded: np.ndarray
    is_guarded: np.ndarray  # whether a rule about that component applies
    baseline: np.ndarray


@dataclass
class Responder:
    policy: Policy
    actions: ActionAdapter  # in which responses are given
    baseline: Respond | None
    corrected: Respond | None  # the controller under `Residual`
    fallback: Respond | None = None  # the guard's

    @classmethod
    def of(
        cls, agent: PolicyPlayer, rival: Player | None, spare: Player | None, described: Description
    ) -> "Responder":
        """Builds a responder. `spare` is the guard's fallback, and `Residual` is included."""
        policy, wrappers = agent.policy, agent.env.wrappers
        own = described.observations.space, described.actions.space
        observations, actions = described.plant_spaces or own
        residual = [each for each in wrappers if each["name"] == "Residual"]
        is_whole = observations == own[0] and bool(residual) and isinstance(actions, spaces.Box)
        is_whole &= not described.wrappers_change_actions or len(wrappers) == 1
        adapter, corrected = policy.actions, None
        if is_whole:
            make = ControllerMaker(residual[0]["args"]["controller"], "Residual's controller")
            corrected = controller_response(make, policy, adapter := action_adapter(actions))

        def response_of(player: Player | None) -> Respond | None:
            is_comparable = is_whole or ((observations, actions) == own and not residual)
            if isinstance(player, ControllerPlayer) and is_comparable:
                return controller_response(player.make, policy, adapter)
            if isinstance(player, PolicyPlayer) and player.env.wrappers == wrappers:
                other = cls(player.policy, adapter, None, corrected)
                return lambda flat: other(first_inputs(other.policy, flat)).agent
            return None

        baseline = response_of(rival)
        fallback = baseline if spare is rival else response_of(spare)
        return cls(policy, adapter, baseline, corrected, fallback)

    def __call__(self, inputs: np.ndarray) -> Response:
        """Returns the responses to these inputs of the actor, [N, input]."""
        policy, memory = self.policy, self.policy.memory
        flat, vectors = inputs[:, -policy.observations.size :], policy.vectors(inputs)
        if memory.moves is not None:
            held = inputs[:, -memory.frame_size :][:, 2 * len(memory.pairs) : memory.context_size]
            vectors = np.clip(held + memory.moves * vectors, -1, 1)
        agent = unguarded = actions_of(policy.actions, vectors)
        baseline = self.baseline(flat) if self.baseline else np.full(agent.shape, np.nan)
        is_guarded = np.zeros(agent.shape, bool)
        if guard := policy.guard:
            low, high, falls_back = guard.verdict(flat)
            spare = np.full(agent.shape, 0.0 if policy.is_correction else np.nan)
            if self.fallback and falls_back.any():
                spare = baseline if self.fallback is self.baseline else self.fallback(flat)
            agent = np.clip(np.where(falls_back[:, None], spare, agent), low, high)
            is_guarded = falls_back[:, None] | (low > guard.low) | (high < guard.high)
        if self.corrected:
            base, (low, high, _) = self.corrected(flat), self.actions.limits()
            agent, unguarded = (np.clip(base + each, low, high) for each in (agent, unguarded))
        return Response(agent, unguarded, is_guarded, baseline)


def actions_of(actions: ActionAdapter, vectors: np.ndarray) -> np.ndarray:
    if isinstance(actions, BoxActions) and not actions.is_integer:
        return np.clip(vectors * actions.half_range + actions.middle, actions.low, actions.high)
    return np.array([flat_numbers(actions.best(vector)) for vector in vectors], float)


def first_inputs(policy: Policy, flat: np.ndarray) -> np.ndarray:
    """The actor's, if each observation began an episode."""
    blank = np.zeros(policy.memory.state_size)
    return np.tile([policy.memory.frame(blank, row) for row in flat], policy.config.stack)


def controller_response(make: ControllerMaker, policy: Policy, actions: ActionAdapter) -> Respond:
    """Returns a controller's response function. It builds a new one for each observation."""

    def respond(flat: np.ndarray) -> np.ndarray:
        answers = np.full((len(flat), len(actions.limits()[0])), np.nan)
        for answer, row in zip(answers, flat, strict=True):
            with contextlib.suppress(RunError):  # it need not accept what no episode gives it
                answer[:] = flat_numbers(make(actions)(policy.observations.restored(row)))
        return answers

    return respond


def with_readings(
    policy: Policy, moments: np.ndarray, columns: slice, readings: np.ndarray
) -> np.ndarray:
    """The actor's inputs at each moment, with each reading in these columns of the observation.

    [moments, input] and [readings, columns] → [moments × readings, input]. Earlier frames of a
    stack move by as much, and tracked errors follow. Integrals and past actions stay as they were.
    """
    memory = policy.memory
    frames = moments.reshape(len(moments), 1, -1, memory.frame_size).repeat(len(readings), axis=1)
    seen = frames[..., memory.context_size :]
    if readings.shape[1] == 1:
        seen[..., columns] += readings[:, None] - seen[..., -1:, columns]
        seen[..., -1, columns] = readings  # exactly, for a guard's comparison
    else:
        seen[..., columns] = readings[:, None]
    measured, wanted = memory.pairs.T
    frames[..., : len(measured)] = seen[..., wanted] - seen[..., measured]
    return frames.reshape(-1, memory.input_size)
