"""Whether chance may have had a part in an episode.

Equal episodes alone cannot tell: a disaster that is drawn one time in 30 leaves most of them equal.
"""

import contextlib
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ddpg_lightning.envs.layers import wrappers_around
from ddpg_lightning.envs.simulator import Simulator

DEPTH, MOST_ITEMS = 7, 1000
# Code that names one of these may draw from a generator that is gone before we look.
MAKERS = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom", "urandom", "secrets"}
MAKERS |= {"torch", "jax", "rvs"}
TRUSTED = ("gymnasium", "numpy", "builtins", "ddpg_lightning")


def drew_nothing(simulator: Simulator) -> bool:
    """Whether each generator that we can find is still as the episode's seed left it."""
    if simulator.config.randomize:
        return False
    seed, now = simulator.seed, np.random.get_state()  # noqa: NPY002
    fresh = np.random.RandomState(seed % 2**32).get_state()
    if (
        not all(map(np.array_equal, now, fresh))
        or random.getstate() != random.Random(seed).getstate()
    ):
        return False
    unused = np.random.default_rng(seed).bit_generator.state
    layers = [*wrappers_around(simulator.env), simulator.env.unwrapped]
    return all(
        isinstance(each, np.random.Generator) and repr(each.bit_generator.state) == repr(unused)
        for each in sources_of_chance(layers)
    )


def sources_of_chance(layers: list[Any]) -> Iterator[Any]:
    """Generators that these can reach, and code that may make one."""
    level = layers
    seen: set[int] = set()
    for _ in range(DEPTH):
        fresh = {id(each): each for each in level if id(each) not in seen}
        seen.update(fresh)
        for each in fresh.values():
            is_generator = isinstance(each, np.random.RandomState | random.Random)
            is_maker = isinstance(each, types.CodeType) and MAKERS.intersection(each.co_names)
            if is_generator or is_maker or type(each).__name__ == "Generator":  # NumPy's or torch's
                yield each
        level = [part for each in fresh.values() for part in parts_of(each)[:MOST_ITEMS]]


def parts_of(value: Any) -> list[Any]:
    if isinstance(value, dict | list | tuple):
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, types.CodeType):
        return list(value.co_consts)
    if isinstance(value, types.ModuleType):
        return []
    if isinstance(value, type | types.FunctionType):
        if str(value.__module__).partition(".")[0] in TRUSTED:
            return []
        if isinstance(value, type):
            return [*vars(value).values(), *value.__bases__]
        return [value.__code__, *values_named(value)]
    return [type(value), *getattr(value, "__dict__", {}).values()]


def values_named(function: types.FunctionType) -> list[Any]:
    """Its globals and its closure, and what it takes from a module."""
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            values.append(cell.cell_contents)
    modules = [each for each in values if isinstance(each, types.ModuleType)]
    return values + [vars(module).get(name) for module in modules for name in names]
