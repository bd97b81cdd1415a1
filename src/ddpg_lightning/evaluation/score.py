"""What a player got over some episodes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ddpg_lightning.envs.metrics import Figures

EQUAL_EPISODES = 3


@dataclass
class Score:
    seeds: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    metrics: list[Figures] = field(default_factory=list)
    terminations: int = 0
    # Of each episode's flat observations, where asked for: the lowest and the highest.
    ranges: list[np.ndarray] = field(default_factory=list)
    cut_short: int = 0  # episodes that had no time limit, and did not end
    repeats: bool = True  # whether a seed gave the same episode again, if that was tried
    failures: dict[int, str] = field(default_factory=dict)  # by seed
    last_error: Exception | None = None
    # For the first few episodes: how each began and ended, or None if it drew a random number.
    outlines: list[bytes | None] = field(default_factory=list)

    def extend(self, more: "Score") -> None:
        for name in ("seeds", "returns", "lengths", "metrics", "outlines", "ranges"):
            getattr(self, name).extend(getattr(more, name))
        self.cut_short += more.cut_short
        self.terminations += more.terminations

    @property
    def is_deterministic(self) -> bool:
        """Whether every seed gives this one episode."""
        first, *rest = self.outlines[:EQUAL_EPISODES] or [None]
        is_equal = rest == [first] * (EQUAL_EPISODES - 1) and len(set(self.returns)) == 1
        return first is not None and is_equal and not self.failures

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
