"""What a player got over some episodes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ddpg_lightning.envs.metrics import Figures


@dataclass
class Score:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    metrics: list[Figures] = field(default_factory=list)
    cut_short: int = 0  # episodes that had no time limit, and did not end
    repeats: bool = True  # whether a seed gave the same episode again, if that was tried

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def steps(self) -> int:
        return sum(self.lengths)


def spread(scores: Sequence[float]) -> float:
    return 0.0 if len(set(scores)) < 2 else float(np.std(scores, ddof=1))
