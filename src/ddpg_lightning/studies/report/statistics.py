"""The report's estimates, as pure functions of per-seed numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

CONFIDENCE = 0.95
FEWEST_SEEDS_FOR_INTERVAL = 5
_RESAMPLES = 5000


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """None where there are too few seeds."""


def interquartile_mean(values: Sequence[float]) -> Estimate:
    """The mean without the lowest and highest ⌊n/4⌋ values, with a percentile bootstrap."""
    sample = np.sort(np.asarray(values, dtype=float))
    value = float(_trimmed_mean(sample))
    if len(sample) < FEWEST_SEEDS_FOR_INTERVAL:
        return Estimate(value, None)
    low, high = stats.bootstrap(
        (sample,),
        _trimmed_mean,
        n_resamples=_RESAMPLES,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(value, (float(low), float(high)))


def probability_of_beating(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The share of all pairs in which ours is higher, a tie counting half."""
    ranks = stats.rankdata([*ours, *theirs])
    m, n = len(ours), len(theirs)
    share = float((ranks[:m].sum() - m * (m + 1) / 2) / (m * n))
    if min(m, n) < FEWEST_SEEDS_FOR_INTERVAL:
        return Estimate(share, None)
    return Estimate(share, (_lower_bound(share, m, n), 1 - _lower_bound(1 - share, m, n)))


def sudden_drops(means: np.ndarray) -> int:
    """Evaluations below the best so far by a quarter of the run's range, or more."""
    if len(means) == 0 or np.ptp(means) == 0:
        return 0
    return int((np.maximum.accumulate(means) - means >= np.ptp(means) / 4).sum())


def quartile_curves(
    curves: Sequence[tuple[np.ndarray, np.ndarray]], points: int = 300
) -> tuple[np.ndarray, np.ndarray]:
    """A common x axis and the curves' three quartiles along it, as `[3, points]`.

    A curve that ends early holds its last value: leaving it out would drop the best runs first.
    """
    axis = np.linspace(min(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), points)
    return axis, np.percentile([np.interp(axis, x, y) for x, y in curves], [25, 50, 75], axis=0)


def _trimmed_mean(sample: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(sample, 0.25, axis=axis)


def _lower_bound(share: float, m: int, n: int) -> float:
    """The least true probability from which `share` lies within z standard errors.

    A bootstrap would claim certainty, [1, 1], whenever five seeds all beat five others.
    """
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)

    def excess(p: float) -> float:
        spread = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return float(share - p - z * np.sqrt(p * (1 - p) * spread / (m * n)))

    # Stop short of the share itself, which is a root too when it is 1.
    return float(optimize.brentq(excess, 0, share * (1 - 1e-9))) if share > 0 else 0.0
