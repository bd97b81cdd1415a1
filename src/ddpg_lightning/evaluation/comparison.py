"""Two players' figures, compared: episode by episode where a seed gives both the same one."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.evaluation.score import spread

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Comparison:
    difference: float  # the mean of ours less theirs
    interval: tuple[float, float] | None  # None for a single episode
    won: int | None = None
    lost: int | None = None
    tied: int | None = None


def paired(ours: Sequence[float | None], theirs: Sequence[float | None]) -> Comparison | None:
    """Compares by a paired t-test, leaving out episodes in which either has no value."""
    gaps = [a - b for a, b in zip(ours, theirs, strict=True) if a is not None and b is not None]
    if not gaps:
        return None
    mean, count = statistics.fmean(gaps), len(gaps)
    won, lost = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    interval = t_interval(mean, spread(gaps) / math.sqrt(count), count - 1)
    return Comparison(mean, interval, won, lost, count - won - lost)


def unpaired(ours: Sequence[float | None], theirs: Sequence[float | None]) -> Comparison | None:
    """Compares by Welch's t-test."""
    first, second = ([each for each in side if each is not None] for side in (ours, theirs))
    if not (first and second):
        return None
    difference = statistics.fmean(first) - statistics.fmean(second)
    if min(len(first), len(second)) < 2:
        return Comparison(difference, None)
    errors = [(spread(side) / math.sqrt(len(side)), len(side) - 1) for side in (first, second)]
    error = math.hypot(errors[0][0], errors[1][0])
    freedom = 1 / sum((each / error) ** 4 / count for each, count in errors) if error else 1
    return Comparison(difference, t_interval(difference, error, freedom))


def t_interval(mean: float, error: float, freedom: float) -> tuple[float, float] | None:
    from scipy.special import stdtrit  # a slow import, which most evaluations do without

    if not freedom:
        return None
    reach = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error
    return mean - reach, mean + reach


def share_interval(count: int, total: int) -> tuple[float, float] | None:
    """Clopper and Pearson's exact interval for a share."""
    from scipy.special import betaincinv

    if not total:
        return None
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(count, total - count + 1, tail) if count else 0
    high = betaincinv(count + 1, total - count, 1 - tail) if count < total else 1
    return float(low), float(high)
