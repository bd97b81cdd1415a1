"""Whether chance may have had a part in an episode.

Equal episodes alone cannot tell: a disaster that is drawn one time in 30 leaves most of them equal.
"""

import random
from typing import Any

import numpy as np

from ddpg_lightning.envs.layers import wrappers_around
from ddpg_lightning.envs.simulator import Simulator

DEPTH, MOST_ITEMS = 4, 1000


def drew_nothing(simulator: Simulator) -> bool:
    """Whether each generator that we can find is still as the episode's seed left it."""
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
        for each in generators_in(layers, DEPTH, set())
    )


def generators_in(value: Any, depth: int, seen: set[int]) -> list[Any]:
    if (
        isinstance(value, np.random.RandomState | random.Random)
        or type(value).__name__ == "Generator"
    ):
        return [value]  # NumPy's or torch's
    if not depth or id(value) in seen or isinstance(value, type | type(random)):
        return []
    seen.add(id(value))
    parts = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
    parts = list(parts.values() if isinstance(parts, dict) else parts)[:MOST_ITEMS]
    return [found for part in parts for found in generators_in(part, depth - 1, seen)]
