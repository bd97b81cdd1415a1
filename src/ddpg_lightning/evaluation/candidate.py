"""One policy's evaluation episodes in training, and whether it needs more."""

import math
import operator
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ddpg_lightning.config.bounds import FLAGS, Bound, Verdict
from ddpg_lightning.envs.simulator import LONGEST_EPISODE
from ddpg_lightning.evaluation.disasters import Disasters
from ddpg_lightning.evaluation.score import EQUAL_EPISODES, Score
from ddpg_lightning.evaluation.solve_test import SCREENING, Claim, SolveTest, clear_lead
from ddpg_lightning.evaluation.verdicts import compliance, verdict_on

FAILURES_ALLOWED, FAILING_SHARE = 3, 0.05
RETURN = "return"  # among the disasters, where each bound's slack is under its `name`


class Rank(NamedTuple):
    """Orders policies: greater is better, and no score makes up for a broken bound."""

    compliance: float  # 0 where all are kept
    score: float


UNRANKED = Rank(-math.inf, -math.inf)


@dataclass
class Candidate:
    threshold: float | str | None
    test: SolveTest | None
    scoring_episodes: int
    to_beat: Rank
    bounds: Sequence[Bound] = ()
    disasters: Mapping[str, Disasters] = field(default_factory=dict)
    agent: Score = field(default_factory=Score)
    baseline: Score = field(default_factory=Score)  # empty where there is none
    confirming: Score = field(default_factory=Score)  # the agent's further episodes
    stops_after_one: bool = False  # then one poor episode is enough to drop it
    known_deterministic: bool = False  # earlier evaluations have borne out `env.deterministic`
    failures: int = 0
    steps: int = 0  # that it has played, the baseline's too
    testing_steps: int = 0  # of those, after it had passed the first screening

    @property
    def is_deterministic(self) -> bool:
        fewest = 1 if self.known_deterministic else EQUAL_EPISODES
        return (
            self.agent.declared_deterministic
            and self.agent.episodes >= fewest
            and not self.failures
            and all(len(set(each.returns)) <= 1 for each in (self.agent, self.baseline))
        )

    @property
    def is_given_up(self) -> bool:
        """Whether so many episodes failed that the rest would flatter the policy."""
        return self.failures > FAILURES_ALLOWED + FAILING_SHARE * self.agent.episodes

    @property
    def episodes_wanted(self) -> int:
        """The number to play before its next decision."""
        played = self.agent.episodes
        stops = [self.scoring_episodes] if self.is_scoring else []
        stops += [1] if self.stops_after_one or self.known_deterministic else []
        stops += [self.test.next_look(played)] if self.test and self.test.is_open else []
        return min(stop for stop in stops if stop > played) - played

    @property
    def scores(self) -> list[float]:
        """Each episode's return, or its lead where the goal is to beat the baseline."""
        if self.threshold == "baseline":
            return list(map(operator.sub, self.agent.returns, self.baseline.returns))
        return self.agent.returns

    @property
    def least_score(self) -> float:
        """The mean score that solves the task."""
        goal = self.threshold
        return goal if isinstance(goal, int | float) else clear_lead(self.baseline.returns)

    @property
    def rank(self) -> Rank:
        kept = sum(compliance(bound, self.agent.values(bound.metric)) for bound in self.bounds)
        return Rank(kept, statistics.fmean(self.scores))

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict_on(bound, self.agent) for bound in self.bounds]

    @property
    def is_cut_short(self) -> bool:
        return bool(self.agent.cut_short or self.baseline.cut_short)

    @property
    def is_partial(self) -> bool:
        """Whether the time limit of the run cut it short, so its score is not comparable."""
        return (
            self.is_cut_short and max(self.agent.lengths + self.baseline.lengths) < LONGEST_EPISODE
        )

    @property
    def is_void(self) -> bool:
        return self.is_cut_short or self.is_given_up

    @property
    def solves(self) -> bool:
        is_passed = self.test and self.test.is_passed and not self.is_void
        return bool(is_passed and self.rank.compliance == 0)

    @property
    def is_testing(self) -> bool:
        return bool(self.test and self.test.is_open and not self.is_void)

    @property
    def is_scoring(self) -> bool:
        """Whether it may be the best, and so needs more episodes to rule out luck."""
        played = self.agent.episodes
        if played >= self.scoring_episodes or self.is_void or self.is_deterministic:
            return False
        fewest = 1 if self.stops_after_one else SCREENING[0]
        return not (self.test and played >= fewest and self.rank <= self.to_beat)

    def count(self, steps: int) -> None:
        """Take in the episode that was just added, which cost these steps."""
        self.steps += steps
        played, test = self.agent.episodes, self.test
        if self.is_testing and played > SCREENING[0]:
            self.testing_steps += steps
        if not (test and test.is_open):
            return
        if self.is_deterministic:
            if played >= SCREENING[1] or not self.is_good_enough():
                test.settle(self.is_good_enough())
        elif self.stops_after_one and not self.is_good_enough() and self.rank <= self.to_beat:
            test.settle(False)
        elif played == test.next_look(played - 1):
            test.update(self.claims(), self.steps / played)
        self.stops_after_one &= not test.is_open

    def is_good_enough(self) -> bool:
        return self.rank >= Rank(0, self.least_score)

    def claims(self) -> list[Claim]:
        """Returns the claims that solving requires: the threshold's, and each bound's."""
        least = self.least_score
        goal = least + self.baseline.mean if self.threshold == "baseline" else least
        disaster = self.disasters.get(RETURN, Disasters()).worst(goal) - goal
        on_return = Claim([score - least for score in self.scores], disaster)
        return [on_return, *map(self.claim_on, self.bounds)]

    def claim_on(self, bound: Bound) -> Claim:
        values, seen = self.agent.values(bound.metric), self.disasters.get(bound.name, Disasters())
        slacks = [bound.slack(value) for value in values if value is not None]
        if len(slacks) < len(values):  # a bound cannot pass unmeasured
            return Claim([-1.0] * len(values))
        if bound.every_episode or not any(slacks):
            return Claim([min(0.0, slack) for slack in slacks], seen.lowest)
        if bound.metric in FLAGS:
            return Claim(slacks, min(bound.slack(0), bound.slack(1)))
        return Claim(slacks, seen.worst(0))
