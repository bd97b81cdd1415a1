"""A run's returns so far, and what they say of its learning."""

import statistics
from dataclasses import dataclass, field

import numpy as np

from ddpg_lightning.evaluation.comparison import unpaired
from ddpg_lightning.evaluation.score import spread

MOST_POINTS, FEWEST_EPISODES = 512, 3
WORTHWHILE = 0.05  # of all that the run has gained


@dataclass
class LearningCurve:
    random: list[float] = field(default_factory=list)  # the warm-up's
    # Of the later training episodes, in means of `stride`. `waiting` are in none yet.
    returns: list[float] = field(default_factory=list)
    waiting: list[float] = field(default_factory=list)
    stride: int = 1
    scores: list[list[float]] = field(default_factory=list)  # each evaluation's step, and the best

    def add(self, total: float, is_random: bool) -> None:
        if is_random:
            self.random += [total][: MOST_POINTS - len(self.random)]
            return
        self.waiting.append(total)
        if len(self.waiting) == self.stride:
            self.returns.append(statistics.fmean(self.waiting))
            self.waiting = []
        if len(self.returns) == MOST_POINTS:
            self.returns = np.reshape(self.returns, (-1, 2)).mean(1).tolist()
            self.stride = 2 * self.stride

    def thirds(self) -> tuple[list[float], list[float]]:
        """The middle third of the returns, and the last."""
        count = len(self.returns) // 3
        return (self.returns[-2 * count : -count], self.returns[-count:]) if count else ([], [])

    def beats_random(self, best: float | None) -> bool | None:
        """Whether the best score or the latest returns do. None with no warm-up to compare."""
        if len(self.random) < FEWEST_EPISODES:
            return None
        error = spread(self.random) / len(self.random) ** 0.5
        bar = min(statistics.fmean(self.random) + 2 * error, max(self.random))
        lead = unpaired(self.thirds()[1], self.random)
        return (best is not None and best > bar) or bool(
            lead and lead.interval and lead.interval[0] > 0
        )

    def late_gain(self, steps: int) -> tuple[float, float] | None:
        """Returns the return before and after any clear rise in the run's last third."""
        start = statistics.fmean(self.random or self.returns[:1] or [0])
        middle, last = self.thirds()
        rises = []
        if (gap := unpaired(last, middle)) and gap.interval and gap.interval[0] > 0:
            rises.append((statistics.fmean(middle), statistics.fmean(last)))
        # A rise from a score of the first third may have come at any time.
        earlier = [mean for step, mean in self.scores if steps / 3 <= step <= 2 * steps / 3]
        if earlier and self.beats_random(self.scores[-1][1]) is not False:
            rises.append((earlier[-1], self.scores[-1][1]))
        return next((r for r in rises if r[1] - r[0] > WORTHWHILE * abs(r[1] - start)), None)
