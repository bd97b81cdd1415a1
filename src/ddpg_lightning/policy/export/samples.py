"""The flat observations on which an export is checked."""

import contextlib
from pathlib import Path

import numpy as np
from gymnasium import spaces

from ddpg_lightning.policy.export.description import is_choice
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.run_folder import RunFolder

DRAWN = 256


def kept_samples(policy: Policy, source: Path) -> np.ndarray | None:
    """Those from training, which a run folder, a checkpoint and an older policy file hold."""
    if policy.seen and policy.seen.samples is not None:
        return policy.seen.samples
    with contextlib.suppress(OSError, ValueError, EOFError):
        samples: np.ndarray = np.load(RunFolder(source).samples)
        if samples.shape[1:] == (policy.observations.size,):
            return samples
    return None


def drawn_samples(policy: Policy) -> np.ndarray:
    """Uniform in the range seen in training, or else within a deviation of the mean."""
    if policy.seen:
        low, high = policy.seen.low, policy.seen.high
    else:
        centre, scale = (each[-policy.observations.size :] for each in policy.operations[0].arrays)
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
    return samples
