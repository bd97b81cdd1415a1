"""`env.disturb`: actuator delay, gain error and sensor noise, drawn from an episode's seed."""

import collections
import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.forms import is_range
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.endings import true_ending
from ddpg_lightning.envs.layers import wrappers_around
from ddpg_lightning.envs.randomizing import draw
from ddpg_lightning.envs.residual import Residual
from ddpg_lightning.envs.see_through import SeeThrough
from ddpg_lightning.envs.spaces.observations import (
    LEAF_SPACES,
    MASK,
    component_labels,
    label_of,
    leaves,
)
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest


class Disturbance(NamedTuple):
    """One episode's delay, gain and noise."""

    delay: int = 0  # in steps
    gain: float = 1.0
    noise: float | dict[str, float] = 0.0  # a standard deviation, or one for each named sensor


def drawn_disturbance(settings: dict[str, Any], seed: int) -> Disturbance:
    def value_of(name: str, setting: Any) -> Any:
        if isinstance(setting, dict):
            return {key: value_of(f"{name}.{key}", each) for key, each in setting.items()}
        if not isinstance(setting, list):
            return setting
        if name == "delay" and is_range(setting):
            return int(random_stream(seed, "disturb.delay").integers(setting[0], setting[1] + 1))
        return draw(setting, seed, f"disturb.{name}")

    given = {name: value_of(name, each) for name, each in settings.items() if each is not None}
    return Disturbance(**given)


class Disturbed(SeeThrough):
    """Actions arrive late and scaled, and observations are read with Gaussian noise."""

    def __init__(self, env: gymnasium.Env, config: EnvConfig) -> None:
        super().__init__(env)
        self._settings = config.disturb
        self._sensors = sensor_names(env.observation_space, config.names)
        self._rests = {
            path: rest_of(leaf) for path, leaf in leaves(env.action_space, ()) if holds_floats(leaf)
        }
        self.refuse_what_cannot_apply()
        self.begin(0)

    def refuse_what_cannot_apply(self) -> None:
        gain, noise = self._settings.get("gain"), self._settings.get("noise")
        if gain not in (None, 1) and not self._rests:
            raise InputError(
                f"env.disturb.gain needs a Box of floats as action; got {self.action_space}"
            )
        names = [name for each in self._sensors.values() for name in each]
        if noise and not names:
            raise InputError("env.disturb.noise needs a Box of floats in the observation")
        for name in noise if isinstance(noise, dict) else ():
            if name not in names:
                hint = did_you_mean(nearest(name, names)) or f" It has {', '.join(names[:20])}."
                raise InputError(f"env.disturb.noise: the simulator has no sensor '{name}'.{hint}")

    def begin(self, seed: int) -> None:
        self._delay, self._gain, noise = drawn_disturbance(self._settings, seed)
        self._rng = random_stream(seed, "disturb.readings")
        self._deviations = {
            path: np.array([noise.get(n) or 0 if isinstance(noise, dict) else noise for n in names])
            for path, names in self._sensors.items()
        }
        self._is_noisy = any(each.any() for each in self._deviations.values())

    def reset(self, *, seed: int | None = None, **options: Any) -> Any:
        if seed is not None:
            self.begin(seed)
        self._in_transit: collections.deque[Any] = collections.deque()
        self._sent = 0
        match result := self.env.reset(seed=seed, **options):
            case (observation, dict(info)) if self._is_noisy:
                return mapped(self.read, self.observation_space, observation), info
        return result

    def step(self, action: Any) -> Any:
        if self._gain != 1:
            action = self.scaled(action, self._gain)
        if self._delay:
            if not self._in_transit:  # until the first action arrives, the actuator rests
                self._in_transit.extend(self.scaled(action, 0) for _ in range(self._delay))
            self._in_transit.append(copy.deepcopy(action))
            action = self._in_transit.popleft()
        self._sent += 1
        result = self.env.step(action)
        if not self._is_noisy:
            return result
        observation, *rest = true_ending(result)
        return mapped(self.read, self.observation_space, observation), *rest

    def scaled(self, action: Any, gain: float) -> Any:
        """Multiplies each float's distance from rest by the gain, within the action's limits."""

        def scale(path: tuple, space: Any, value: Any) -> Any:
            if (rest := self._rests.get(path)) is None:
                return copy.copy(value)
            moved = np.clip(rest + gain * (value - rest), space.low, space.high)
            return np.asarray(moved, space.dtype)

        return mapped(scale, self.action_space, action)

    def read(self, path: tuple, space: Any, value: Any) -> Any:
        deviations = self._deviations.get(path)
        if deviations is None or np.size(value) != deviations.size:  # the Simulator refuses that
            return value
        true = np.reshape(value, space.shape)
        errors = deviations * self._rng.standard_normal(deviations.size)
        # Noise carries no reading out of its space, nor any further out than it truly is.
        limits = np.minimum(space.low, true), np.maximum(space.high, true)
        reading = np.clip(true + errors.reshape(space.shape), *limits)
        return np.asarray(reading, np.promote_types(true.dtype, space.dtype))


def disturbed(env: Any, plant: gymnasium.Env, view: Any, config: EnvConfig) -> Any:
    """`env`, with the disturbance under the first of `env.wrappers` that is part of a controller.

    That is one which changes a space, or `Residual`. Those below it, such as a shaped reward, are
    part of the task, and see the true state. `view` is where a baseline observes.
    """
    ours = list(itertools.takewhile(lambda layer: layer is not plant, wrappers_around(env)))
    for layer in reversed(ours):
        inner = layer.env
        keeps_spaces = layer.observation_space == inner.observation_space
        keeps_spaces &= layer.action_space == inner.action_space
        if layer is view or isinstance(layer, Residual) or not keeps_spaces:
            vars(layer)["env"] = Disturbed(inner, config)
            return env
    return Disturbed(env, config)


def awaits_first_action(env: Any) -> bool:
    """Whether the latest step's action only stood in for one that is delayed."""
    layers = wrappers_around(env)
    return any(isinstance(each, Disturbed) and each._sent <= each._delay for each in layers)


def holds_floats(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.low.dtype.kind == "f"


def rest_of(space: Any) -> np.ndarray:
    """Zero where the range holds it, and else its middle: a coolant does not rest at 0 K."""
    low, high = (np.nan_to_num(end).astype(float) for end in (space.low, space.high))
    return np.where((low <= 0) & (high >= 0), 0, low / 2 + high / 2)


def sensor_names(space: spaces.Space, given: Sequence[str | None]) -> dict[tuple, list[str]]:
    """The names of the components of each Box of floats, by its path. `given` is `env.names`."""
    parts = {path: leaf for path, leaf in leaves(space, ()) if isinstance(leaf, LEAF_SPACES)}
    labels = {
        path: component_labels(label_of(path), math.prod(leaf.shape or ()))
        for path, leaf in parts.items()
    }
    names = iter(given if len(given) == sum(map(len, labels.values())) else ())
    labels = {path: [next(names, None) or label for label in each] for path, each in labels.items()}
    sensors = [path for path in parts if holds_floats(parts[path]) and path[:1] != (MASK,)]
    return {path: labels[path] for path in sensors}


def mapped(change: Callable[..., Any], space: spaces.Space, value: Any, path: tuple = ()) -> Any:
    """`value`, with `change(path, space, part)` in place of each of its leaves."""
    if isinstance(space, spaces.Dict) and isinstance(value, dict):
        return {
            key: mapped(change, space[key], part, (*path, key)) if key in space.spaces else part
            for key, part in value.items()
        }
    if isinstance(space, spaces.Tuple):
        parts = enumerate(zip(space.spaces, value, strict=False))
        return tuple(mapped(change, *each, (*path, index)) for index, each in parts)
    return change(path, space, value)
