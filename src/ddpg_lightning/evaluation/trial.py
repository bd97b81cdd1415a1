"""One policy's episodes in training, and whether it needs more."""

import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.envs.metrics import mean_figures
from ddpg_lightning.envs.simulator import LONGEST_EPISODE
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.solve_test import SCREENING, SolveTest, clear_lead

FAILURES_ALLOWED, FAILING_SHARE = 3, 0.05


class Rank(NamedTuple):
    """Greater is better, so no merit makes up for a broken bound."""

    compliance: float  # 0 where all are kept
    merit: float


UNRANKED = Rank(-math.inf, -math.inf)


@dataclass
class Trial:
    threshold: float | str | None
    test: SolveTest | None
    scoring_episodes: int
    to_beat: Rank
    bounds: Sequence[Bound] = ()
    agent: Score = field(default_factory=Score)
    baseline: Score = field(default_factory=Score)  # empty where there is none
    stops_after_one: bool = False  # then one poor episode is enough to drop it
    known_deterministic: bool = False  # earlier trials have shown the simulator to be
    failures: int = 0
    steps: int = 0  # that it has played, the baseline's too
    testing_steps: int = 0  # of those, after it had passed the first screening

    @property
    def is_deterministic(self) -> bool:
        scores = [score for score in (self.agent, self.baseline) if score.returns]
        is_steady = len(set(self.merits)) == 1 and not self.failures
        return is_steady and all(
            score.is_deterministic or (self.known_deterministic and score.outlines[0] is not None)
            for score in scores
        )

    @property
    def is_given_up(self) -> bool:
        """So many episodes fail that it may be the policy's doing, and the rest flatter it."""
        return self.failures > FAILURES_ALLOWED + FAILING_SHARE * self.agent.episodes

    @property
    def episodes_wanted(self) -> int:
        """Until its next decision."""
        played = self.agent.episodes
        stops = [self.scoring_episodes] if self.is_scoring else []
        stops += [1] if self.stops_after_one or self.known_deterministic else []
        stops += [self.test.next_look(played)] if self.test and self.test.is_open else []
        return min(stop for stop in stops if stop > played) - played

    @property
    def merits(self) -> list[float]:
        """What ranks policies: the return, or the lead where the goal is to beat the baseline."""
        if self.threshold == "baseline":
            return list(map(operator.sub, self.agent.returns, self.baseline.returns))
        return self.agent.returns

    @property
    def merit(self) -> float:
        return statistics.fmean(self.merits)

    @property
    def compliance(self) -> float:
        """Minus the shares by which it breaks its bounds."""
        means, total = mean_figures(self.agent.metrics) if self.bounds else {}, 0.0
        for bound in self.bounds:
            mean = means[bound.metric]
            total += -1 if mean is None else min(0, bound.room(mean)) / (abs(bound.limit) or 1)
        return total

    @property
    def rank(self) -> Rank:
        return Rank(self.compliance, self.merit)

    @property
    def rooms(self) -> list[list[float | None]]:
        return [
            [
                None if (value := each[bound.metric]) is None else bound.room(value)
                for each in self.agent.metrics
            ]
            for bound in self.bounds
        ]

    @property
    def is_cut_short(self) -> bool:
        return bool(self.agent.cut_short or self.baseline.cut_short)

    @property
    def is_partial(self) -> bool:
        """Cut short by the clock, so its score compares with no other."""
        return (
            self.is_cut_short and max(self.agent.lengths + self.baseline.lengths) < LONGEST_EPISODE
        )

    @property
    def solves(self) -> bool:
        is_void = self.is_cut_short or self.is_given_up
        return bool(self.test and self.test.is_passed and not is_void and self.compliance == 0)

    @property
    def is_testing(self) -> bool:
        return bool(self.test and self.test.is_open and not (self.is_cut_short or self.is_given_up))

    @property
    def is_scoring(self) -> bool:
        """A policy that may be the best plays on, so that luck in a few does not crown it."""
        played = self.agent.episodes
        fewest = 1 if self.stops_after_one else SCREENING[0]
        is_screened_out = self.test and played >= fewest and self.rank <= self.to_beat
        is_settled = is_screened_out or self.is_cut_short or self.is_deterministic
        return played < self.scoring_episodes and not (is_settled or self.is_given_up)

    def count(self, steps: int) -> None:
        """After each episode."""
        self.steps += steps
        if self.is_testing and self.agent.episodes > SCREENING[0]:
            self.testing_steps += steps
        if self.test and self.test.is_open:
            goal = self.threshold
            number = goal if isinstance(goal, int | float) else clear_lead(self.baseline.returns)
            self.test.update(self.merits, number, self.rooms)
            is_enough = self.merit >= number and self.compliance == 0
            if self.is_deterministic and (not is_enough or self.agent.episodes >= SCREENING[1]):
                self.test.settle(is_enough)
            elif self.stops_after_one and not is_enough and self.rank <= self.to_beat:
                self.test.settle(False)
            self.stops_after_one &= not self.test.is_open
