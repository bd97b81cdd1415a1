"""The worst episodes that a run has seen, which the test of solving must rule out."""

import math
from dataclasses import dataclass, field

import numpy as np

# An outlier falls this many times further short of the goal than the lower quartile of the episodes
# before it. An untrained policy's ordinary episodes do not count: under a quadratic cost they may
# be so far off that no test could rule them out.
OUTLIER_TIMES = 5
FEWEST_RECENT, MOST_RECENT = 3, 20


@dataclass
class Disasters:
    """Tracks one figure's outliers and early terminations. Higher values are better."""

    lowest: float = math.inf
    worst_termination: float = math.inf
    lengths: tuple[float, float] = (math.inf, 0)  # the shortest and the longest
    recent: dict[str, list[float]] = field(default_factory=dict)  # of training, and of evaluation
    # Each value with the highest goal for which it is an outlier, since a goal may change.
    outliers: list[tuple[float, float]] = field(default_factory=list)

    def add(self, source: str, value: float, length: int, terminated: bool) -> None:
        self.lowest = min(self.lowest, value)
        self.lengths = min(self.lengths[0], length), max(self.lengths[1], length)
        if terminated:
            self.worst_termination = min(self.worst_termination, value)
        recent = self.recent.setdefault(source, [])
        if len(recent) >= FEWEST_RECENT:
            self.compare(value, float(np.sort(recent)[len(recent) // 4]))
        recent[:] = [*recent, value][-MOST_RECENT:]
        if len(recent) == FEWEST_RECENT:  # the first few have only one another
            self.compare(*sorted(recent)[:2])

    def compare(self, value: float, usual: float) -> None:
        """Keep `value`, unless a worse one is an outlier for every goal that it is."""
        goal = max(value, (OUTLIER_TIMES * usual - value) / (OUTLIER_TIMES - 1))
        if goal > value and not any(low <= value and top >= goal for low, top in self.outliers):
            others = [(low, top) for low, top in self.outliers if low < value or top > goal]
            self.outliers = [*others, (value, goal)]

    def worst(self, goal: float) -> float:
        """The worst disaster's value, or infinity."""
        # Where all episodes are equally long, terminating is only how they end.
        termination = self.worst_termination if self.lengths[0] < self.lengths[1] else math.inf
        outliers = [value for value, top in self.outliers if goal < top]
        unjudged = [min(each) for each in self.recent.values() if len(each) < FEWEST_RECENT]
        return min([termination, *outliers, *unjudged])
