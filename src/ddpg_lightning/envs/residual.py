"""A wrapper that makes the agent's action a bounded correction to the user's controller."""

from typing import Any

import gymnasium
import numpy as np

from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.spaces.actions import BoxActions
from ddpg_lightning.errors import InputError

DEFAULT_SHARE_OF_RANGE = 0.25


class Residual(gymnasium.Wrapper):
    """The environment gets clip(clip(controller(observation)) + action), in its own units."""

    def __init__(self, env: gymnasium.Env, controller: Any, bound: Any = None) -> None:
        super().__init__(env)
        space = env.action_space
        if not isinstance(space, gymnasium.spaces.Box) or space.low.dtype.kind != "f":
            raise InputError(f"env.wrappers: Residual needs a Box of floats as action; got {space}")
        self.actuator = BoxActions(space)
        self.make_controller = ControllerMaker(controller, "env.wrappers: Residual's controller")
        if bound is None:
            bound = DEFAULT_SHARE_OF_RANGE * (space.high - space.low)
        try:
            limits = np.broadcast_to(np.array(bound, space.dtype), space.shape)
        except (TypeError, ValueError):
            limits = np.array(np.nan)
        if not (np.isfinite(limits).all() and limits.min() >= 0 and limits.max() > 0):
            raise InputError(
                "env.wrappers: Residual's bound must be a number above 0, in the action's units, "
                f"or such numbers in the shape {space.shape}; got {bound!r:.60}"
            )
        self.action_space = gymnasium.spaces.Box(np.array(-limits), limits, dtype=limits.dtype.type)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.controller = self.make_controller(self.actuator)
        result = self.env.reset(seed=seed, **({} if options is None else {"options": options}))
        self.seen = result[0]
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(self.actuator.conformed(self.controller(self.seen) + action))
        self.seen = result[0]
        return result
