"""Puts a guard between a simulator and whoever plays it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddpg_lightning.config.guard_rules import RuleData, has_fallback
from ddpg_lightning.envs.same_action import refuse_changed_actions
from ddpg_lightning.envs.simulator import GuardedStep, Simulator
from ddpg_lightning.envs.spaces.actions import flat_numbers
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.guard import Guard
from ddpg_lightning.policy.policy import Policy

# Of an action's range. A smaller change is made all the same, and is not counted.
LEAST_INTERVENTION = 1e-3
NO_FALLBACK = (
    "policy.guard has a fallback, which plays the baseline. Set baseline=module:callable, or name "
    "another run."
)

# From a simulator and an episode's seed, to a function from a flat observation to an action.
Begin = Callable[[Simulator, int], Callable[[np.ndarray], Any]]


def no_correction(simulator: Simulator, seed: int) -> Callable[[np.ndarray], Any]:
    """Returns a fallback of zeros, which under `Residual` leaves the controller's action."""
    return lambda _: simulator.actions.best(np.zeros(simulator.actions.size))


@dataclass(frozen=True)
class Fallback:
    begin: Begin
    is_controller: bool = False  # which observes from under the wrappers


@dataclass(frozen=True)
class Guarding:
    """What a simulator needs to hold every action to a guard. It can be sent to a worker."""

    rules: Sequence[RuleData]
    names: Sequence[str | None]
    action_names: Sequence[str | None]
    fallback: Fallback | None

    @classmethod
    def of(cls, policy: Policy, fallback: Fallback | None) -> "Guarding | None":
        rules, env = policy.config.guard, policy.env
        if has_fallback(rules) and not fallback:
            raise InputError(NO_FALLBACK)
        return cls(rules, env.names, env.action_names, fallback) if rules else None

    @property
    def for_controller(self) -> bool:
        return bool(self.fallback and self.fallback.is_controller)

    def begin(self, simulator: Simulator, seed: int) -> GuardedStep:
        spaces = simulator.observations, simulator.actions
        guard = Guard(self.rules, *spaces, self.names, self.action_names)
        self.refuse_wrappers(simulator, guard)
        baseline = self.fallback.begin(simulator, seed) if self.fallback else None
        least = LEAST_INTERVENTION * (guard.high - guard.low)

        def guarded(observation: np.ndarray, action: Any) -> tuple[Any, bool]:
            low, high, falls_back = guard.verdict(observation)
            spare = baseline and baseline(observation)  # at every step, since it may keep a state
            applied = guard.clipped(spare if falls_back else action, low, high)
            change = np.abs(flat_numbers(applied) - flat_numbers(action))
            return applied, bool(falls_back or (change > least).any())

        return guarded

    def refuse_wrappers(self, simulator: Simulator, guard: Guard) -> None:
        described = simulator.description()
        if described.is_residual and guard.has_limits:
            raise InputError(
                "under Residual, policy.guard could limit only the correction, and not the "
                "actuator. Use fallback, which drops the correction, or imitate in Residual's place"
            )
        if described.wrappers_change_actions and not described.is_residual:
            raise InputError(
                "env.wrappers change the action, so policy.guard would not hold for your "
                "environment's own. Take that wrapper out: actions need no scaling or clipping here"
            )
        if guard.has_limits:
            refuse_changed_actions(simulator.env, simulator.plant, "policy.guard")
