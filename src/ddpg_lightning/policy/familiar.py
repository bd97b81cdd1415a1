"""The region of the observations that are familiar to a policy.

It is bounded by a range along each component, and along each principal axis of the observations.
Its operations map a flat observation to numbers that all lie in [−1, 1] inside it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.policy.operations import Operation, run

LEAST_WIDENING, MOST_WIDENING = 1.1, 2.0
FOLDS, COVERED_SHARE = 5, 0.9  # of held-out episodes, which are to stay inside throughout
ROUNDING_ULPS, LEAST_WIDTH = 8, 1e-18
THINNEST_AXIS = 0.01  # of the components' ranges
MOST_AXES = 64  # their weights grow with the square
NUMBERS_KEPT = 50_000  # of each episode


def thinned(observations: np.ndarray) -> np.ndarray:
    """Returns enough of an episode's observations to fit on, with each component's extremes."""
    steps, size = observations.shape
    if size > MOST_AXES:
        return np.array([observations.min(axis=0), observations.max(axis=0)])
    even = np.linspace(0, steps - 1, min(steps, NUMBERS_KEPT // size)).round().astype(int)
    return observations[np.unique([*even, *observations.argmin(0), *observations.argmax(0)])]


def region_of_ranges(
    low: np.ndarray, high: np.ndarray, dtype: Any, widening: float = LEAST_WIDENING
) -> list[Operation]:
    """Returns operations that map these ranges, widened, to [−1, 1].

    `dtype` is that in which the exports take the observation.
    """
    middle = ((low + high) / 2).astype(dtype).astype(float)
    rounding = ROUNDING_ULPS * np.finfo(dtype).eps * np.abs(middle) + LEAST_WIDTH
    return [Operation("affine", (middle, 1 / (widening * (high - low) / 2 + rounding)))]


def region_around(episodes: Sequence[np.ndarray], dtype: Any, widening: float) -> list[Operation]:
    rows = np.vstack(episodes)
    ranges = region_of_ranges(rows.min(axis=0), rows.max(axis=0), dtype, widening)
    if not 1 < rows.shape[1] <= MOST_AXES:
        return ranges
    scaled = run(ranges, rows)
    axes = np.linalg.eigh(np.cov(scaled.T, bias=True))[1]
    axes[np.ptp(scaled, axis=0) < 1 / widening] = 0  # these components vary only by rounding
    low, high = (along := scaled @ axes).min(axis=0), along.max(axis=0)
    half = np.maximum(widening * (high - low) / 2, THINNEST_AXIS)
    arrays = (axes / half).astype(np.float32), (-(low + high) / 2 / half).astype(np.float32)
    return [*ranges, Operation("linear", arrays), Operation("append", source=1)]


def familiar_region(episodes: Sequence[np.ndarray], dtype: Any) -> list[Operation]:
    """Returns the region around these episodes, widened as far as cross-validation requires."""
    folds, needed = min(FOLDS, len(episodes)), []
    for fold in range(folds) if folds > 1 else ():
        others = [each for index, each in enumerate(episodes) if index % folds != fold]
        region = region_around(others, dtype, 1.0)
        with np.errstate(all="ignore"):
            needed += [np.abs(run(region, each)).max() for each in episodes[fold::folds]]
    capped = np.fmin(needed or [MOST_WIDENING], MOST_WIDENING)
    return region_around(episodes, dtype, max(LEAST_WIDENING, np.quantile(capped, COVERED_SHARE)))
