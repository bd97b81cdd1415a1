"""The flat observations on which an export is checked."""

import contextlib
import itertools
import math
from pathlib import Path

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.conditions import leaves_of
from ddpg_lightning.envs.spaces.observations import is_choice
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.run_folder import RunFolder

DRAWN, AT_EDGES = 256, 128
FURTHEST_EDGE = 10  # widths of the samples' range. Far beyond it, a network may overflow


def kept_samples(policy: Policy, source: Path) -> np.ndarray | None:
    """Those from training, which a run folder, a checkpoint and an older policy file hold."""
    if policy.seen and policy.seen.samples is not None:
        return policy.seen.samples
    with contextlib.suppress(OSError, ValueError, EOFError):
        samples: np.ndarray = np.load(RunFolder(source).samples)
        if samples.shape[1:] == (policy.observations.size,):
            return samples
    return None


def edge_samples(policy: Policy, samples: np.ndarray) -> np.ndarray:
    """Samples in which what a rule reads is at one of that rule's numbers, or just beside it."""
    if not (guard := policy.guard):
        return samples[:0]
    rng = np.random.default_rng(0)
    rows = samples[rng.integers(len(samples), size=AT_EDGES)]
    dtypes = [
        leaf.dtype for _, leaf in policy.observations.leaves for _ in range(math.prod(leaf.shape))
    ]
    for row, rule in zip(rows, itertools.cycle(guard.rules)):
        leaves = list(leaves_of(rule.condition))
        numbers = [each for each in leaves if isinstance(each, float)] or [0.0]
        for index in (guard.components[each] for each in leaves if isinstance(each, str)):
            (columns, weights), dtype = guard.readers[index], dtypes[index]
            number = rng.choice(numbers) * rng.choice([1, 1, -1])
            if len(weights) > 1:
                row[columns] = weights == rng.choice(weights)
            elif dtype.kind == "f":
                number = np.nextafter(
                    edge := dtype.type(number), edge + rng.integers(-1, 2) * (1 + abs(edge))
                )
                seen = samples[:, columns]
                if abs(number - seen.mean()) <= FURTHEST_EDGE * np.ptp(seen):
                    row[columns] = number
    return rows


def drawn_samples(policy: Policy) -> np.ndarray:
    """Uniform in the range seen in training, or else within a deviation of the mean."""
    if policy.seen:
        low, high = policy.seen.low, policy.seen.high
    else:
        centre, scale = (
            each[-policy.observations.size :][: policy.observations.numbers]
            for each in policy.operations[0].arrays
        )
        deviation = 1 / np.where(scale > 0, scale, 1)
        low, high = centre - deviation, centre + deviation
    rng, start = np.random.default_rng(0), 0
    samples = rng.uniform(low, high, (DRAWN, len(low)))
    for _, leaf in policy.observations.leaves:
        columns = samples[:, start : (start := start + spaces.flatdim(leaf))]
        if is_choice(leaf):
            leaf.seed(start)
            columns[:] = np.array([spaces.flatten(leaf, leaf.sample()) for _ in range(DRAWN)])
        else:
            rounded = columns if np.issubdtype(leaf.dtype, np.floating) else columns.round()
            columns[:] = rounded.astype(leaf.dtype)
    samples = np.hstack([samples, rng.integers(256, size=(DRAWN, policy.observations.pixels))])
    if mask := policy.mask:
        samples[mask.is_empty(samples), mask.columns(samples.shape[1])] = 1
    return samples
