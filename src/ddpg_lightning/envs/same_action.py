"""Keeps `env.wrappers` from changing an action that `policy.guard` or `policy.max_move` limits."""

import itertools
from typing import Any

import gymnasium
import numpy as np

from ddpg_lightning.envs.layers import TRANSPARENT, wrappers_around
from ddpg_lightning.envs.see_through import SeeThrough
from ddpg_lightning.envs.wrapping import is_usable
from ddpg_lightning.errors import InputError


class SameAction(SeeThrough):
    """Goes under a wrapper, and passes on only the action which that wrapper was given."""

    def __init__(self, wrapper: Any, key: str) -> None:
        super().__init__(wrapper.env)
        self._watched, self._watched_step, self._key = type(wrapper), wrapper.step, key
        self._given: np.ndarray | None = None
        vars(wrapper).update(env=self, step=self._step_watched)

    def _step_watched(self, action: Any) -> Any:
        self._given = np.ravel(action).copy()
        try:
            return self._watched_step(action)
        finally:
            self._given = None  # a wrapper may also step as it resets

    def step(self, action: Any) -> Any:
        if self._given is not None and not np.array_equal(np.ravel(action), self._given):
            raise changes_action(self._watched, self._key)
        return self.env.step(action)


def refuse_changed_actions(env: Any, plant: gymnasium.Env, key: str) -> None:
    """An ActionWrapper is refused at once, and any other at the first action that it changes.

    `key` is the setting whose limits need that.
    """
    for layer in list(itertools.takewhile(lambda each: each is not plant, wrappers_around(env))):
        if isinstance(layer, TRANSPARENT) or isinstance(layer.env, SameAction):
            continue
        if not (is_usable(plant.action_space) or is_usable(layer.env.action_space)):
            continue  # it makes the space that the rules are written in
        is_clipping = type(layer) is gymnasium.wrappers.ClipAction
        if isinstance(layer, gymnasium.ActionWrapper) and not is_clipping:
            raise changes_action(type(layer), key)
        SameAction(layer, key)


def changes_action(wrapper: type, key: str) -> InputError:
    return InputError(
        f"env.wrappers: {wrapper.__name__} changes the action, so the limits of {key} "
        "would not hold for your environment's own. Take it out, or if it models the actuator, "
        "make it a part of your environment"
    )
