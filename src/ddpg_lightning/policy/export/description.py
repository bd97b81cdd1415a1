"""What an exported file says about itself."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.observations import is_choice, label_of, option_counts
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.text import distinct_names

STATE = "state"
# The kinds of operation whose output an export tests for NaN and infinity.
CAN_OVERFLOW = (
    "affine",
    "linear",
    "convolution",
    "layer_norm",
    "rms_norm",
    "scale",
    "add",
    "multiply",
)


def input_names(policy: Policy) -> list[str]:
    """One for each leaf of the observation, and then one for each image."""
    paths = [path for path, _ in policy.observations.leaves]
    paths += [image.path for image in policy.observations.images]
    labels = [label_of(path) or "observation" for path in paths]
    return distinct_names(labels, taken=[STATE] if policy.state_size else [])


def one_hot_columns(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each column of a choice's one-hot form: the component that it reads, and its value."""
    counts, starts = option_counts(space), np.ravel(space.start)
    values = [np.arange(start, start + count) for start, count in zip(starts, counts, strict=True)]
    return np.repeat(np.arange(len(counts)), counts), np.concatenate(values)


def ranges_seen(policy: Policy) -> dict[str, dict[str, list[float]]]:
    """The lowest and highest value of each input's components in training, flat."""
    if policy.seen is None:
        return {}
    ranges, start = {}, 0
    for name, (_, leaf) in zip(input_names(policy), policy.observations.leaves, strict=False):
        columns = slice(start, start := start + spaces.flatdim(leaf))
        low, high = policy.seen.low[columns], policy.seen.high[columns]
        if is_choice(leaf):
            components, values = one_hot_columns(leaf)
            met = [values[(components == n) & (high > 0)] for n in np.unique(components)]
            low, high = np.array([(each.min(), each.max()) for each in met]).T
        ranges[name] = {"low": low.tolist(), "high": high.tolist()}
    return ranges
