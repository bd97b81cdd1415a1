"""Wrappers of ours that go under the user's own, and hide nothing from them."""

import copy
from typing import Any

import gymnasium

from ddpg_lightning.envs.endings import true_ending


class SeeThrough(gymnasium.Wrapper):
    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        if not is_own and "env" in vars(self) and hasattr(self.env, name):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)


class VisibleTimeLimit(SeeThrough, gymnasium.wrappers.TimeLimit):
    """The time limit, where a wrapper such as TimeAwareObservation looks for it."""


class Observer(SeeThrough):
    """Shows what the environment under it takes and gives."""

    seen: Any = None
    acted_on: Any = None
    applied: Any = None
    paid: Any = None  # the reward; that name would hide a method of a RewardWrapper below

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self.seen = copy.deepcopy(result[0])
        return result

    def step(self, action: Any) -> Any:
        self.acted_on, self.applied = self.seen, copy.deepcopy(action)
        result = self.env.step(action)
        self.seen, self.paid = copy.deepcopy(true_ending(result)[:2])
        return result
