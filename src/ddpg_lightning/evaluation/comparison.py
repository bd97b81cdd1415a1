"""Two players' figures on the same seeds, compared episode by episode."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.evaluation.solve_test import spread

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Paired:
    difference: float
    """The mean of ours less theirs."""
    interval: tuple[float, float] | None
    """Student's t. None for a single episode."""
    won: int
    lost: int
    tied: int


def paired(ours: Sequence[float | None], theirs: Sequence[float | None]) -> Paired | None:
    """Episodes in which either has no figure are left out."""
    from scipy.special import stdtrit  # a slow import, which most evaluations do without

    gaps = [a - b for a, b in zip(ours, theirs, strict=True) if a is not None and b is not None]
    if not gaps:
        return None
    mean, count, interval = statistics.fmean(gaps), len(gaps), None
    if count > 1:
        reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * spread(gaps) / math.sqrt(count)
        interval = mean - reach, mean + reach
    won, lost = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    return Paired(mean, interval, won, lost, count - won - lost)
