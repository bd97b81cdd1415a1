"""Scores a policy within evaluation's budget, and decides whether it is the best so far."""

import itertools
import logging
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.evaluation.runner import Runner
from ddpg_lightning.evaluation.schedule import EvaluationSchedule
from ddpg_lightning.evaluation.solve_test import SCREENING, SolveTest
from ddpg_lightning.policy.policy import Policy

log = logging.getLogger(__name__)

SCORING_EPISODES, CHECKING_EPISODES, SCORING_STEPS = 10, 30, 100_000
# The first indices of the seeds that confirm a ranking, and of those off the schedule.
CONFIRMING_SEEDS, SPARE_SEEDS = 2**26, 2**27
NOT_DETERMINISTIC = (
    "env.deterministic is set, but one policy's episodes differ, so it is tested in full."
)


@dataclass
class Selection:
    """The state of a run at one moment, as far as evaluation reads it."""

    runner: Runner
    history: History
    schedule: EvaluationSchedule
    threshold: float | str | None
    bounds: Sequence[Bound]
    seed_at: Callable[[int], int]
    steps: int  # of training
    lengths: Sequence[int]  # of the latest training episodes
    episodes: int | None = None  # that score a policy, if the user has fixed that
    confirms_in_full: bool = False  # on the most episodes, whatever the budget

    def cost_of_a_seed(self) -> float:
        """Estimates the steps that one seed takes, from the latest episodes."""
        plays_baseline = self.runner.evaluator.has_baseline and not self.history.baseline_episodes
        length = max(statistics.fmean(self.lengths or [1]), self.schedule.episode_steps)
        return length * (1 + plays_baseline)

    def scoring_range(self) -> tuple[int, int]:
        """The fewest and the most episodes that score a policy. Mere ranking keeps to one count."""
        evaluator = self.runner.evaluator
        length = evaluator.time_limit or self.history.longest_episode or max([1, *self.lengths])
        most = max(1, min(SCORING_EPISODES, SCORING_STEPS // length))
        most = self.episodes or most - most % evaluator.pool.size or most  # so that no worker idles
        is_fixed = self.episodes or self.threshold is None
        return most if is_fixed else min(most, SCREENING[0]), most

    def evaluate(
        self, policy: Policy, test: SolveTest | None, is_due: bool
    ) -> tuple[Candidate, bool]:
        """Returns its score, and whether it is the new best. `is_due` is False off the schedule."""
        history, schedule = self.history, self.schedule
        indices = self.indices(is_due)
        candidate = confirmed = self.score(policy, test, indices, is_due)
        if candidate.is_given_up:
            log.warning("%d episodes failed, so this policy gets no score.", candidate.failures)
            return candidate, False
        best, steps_before = history.best_rank(self.threshold), history.steps
        if history.best_is_partial or candidate.rank > min(best, candidate.to_beat):
            confirmed = self.confirm(policy, candidate, indices, is_due)
        if candidate.is_testing:
            log.warning("Time ran out while the last policy was being tested. Resume to continue.")
        elif is_due:
            schedule.follow(candidate, self.steps, history.steps - steps_before)
            schedule.to_beat = max(schedule.to_beat, confirmed.rank)
            schedule.seeds_used = max(schedule.seeds_used, next(indices))
        self.warn_of_doubts(candidate)
        history.note_latest(candidate, self.steps)
        is_comparable = not candidate.is_partial or history.best_return is None
        is_better = history.best_is_partial or confirmed.rank > best
        if is_best := candidate.solves or (is_better and is_comparable):
            history.note_best(confirmed)
        return candidate, is_best

    def preview(self, policy: Policy) -> Candidate:
        """Scores one seed for display. It ranks no policy, and leaves the schedule alone."""
        candidate = self.new_candidate(None, 1, is_due=False)
        self.runner.evaluator.renew_instances()
        self.runner.play(policy, candidate, map(self.seed_at, self.indices(is_due=False)))
        if not candidate.is_given_up:
            self.history.note_latest(candidate, self.steps)
        return candidate

    def indices(self, is_due: bool) -> Iterator[int]:
        """Returns the seeds' indices: fresh ones to test solving, and fixed ones to rank."""
        first = self.schedule.seeds_used if is_due else SPARE_SEEDS + self.history.episodes
        return itertools.count(0 if self.threshold is None else first)

    def new_candidate(self, test: SolveTest | None, episodes: int, is_due: bool) -> Candidate:
        to_beat = self.schedule.to_beat if is_due else self.history.best_rank(self.threshold)
        candidate = Candidate(
            self.threshold, test, episodes, to_beat, self.bounds, self.history.disasters
        )
        candidate.known_deterministic = self.schedule.is_deterministic
        return candidate

    def score(
        self, policy: Policy, test: SolveTest | None, indices: Iterator[int], is_due: bool
    ) -> Candidate:
        schedule, is_budgeted = self.schedule, is_due and not self.schedule.every_steps
        candidate = self.new_candidate(test, self.scoring_range()[1], is_due)
        candidate.stops_after_one = bool(is_budgeted and test and not schedule.is_promising)

        def fit_to_budget() -> None:
            fewest, most = self.scoring_range()
            if is_budgeted and not candidate.is_testing:
                cost = candidate.steps / candidate.agent.episodes
                most = max(fewest, min(most, math.floor(schedule.episodes_left(self.steps, cost))))
            candidate.scoring_episodes = most

        self.runner.evaluator.renew_instances()
        self.runner.play(policy, candidate, map(self.seed_at, indices), fit_to_budget)
        if is_due:
            self.runner.keep_baseline(candidate, seeds_recur=self.threshold is None)
        return candidate

    def confirm(
        self, policy: Policy, first: Candidate, indices: Iterator[int], is_due: bool
    ) -> Candidate:
        """The lower of `first` and a score on other episodes, which no one outlier can raise."""
        if first.solves or first.is_deterministic or first.is_void or self.runner.is_overdue():
            return first
        most = self.scoring_range()[1]
        count = most if self.confirms_in_full else min(most, first.agent.episodes)
        second = self.new_candidate(None, count, is_due)
        if self.threshold is None:
            indices = itertools.count(CONFIRMING_SEEDS)
        self.runner.play(policy, second, map(self.seed_at, indices))
        first.confirming = second.agent
        if is_due:
            self.runner.keep_baseline(second, seeds_recur=self.threshold is None)
        return second if not second.is_void and second.rank < first.rank else first

    def best_needs_scoring(self, is_due: bool) -> bool:
        """Whether its score may be stale, rests on few episodes, or predates today's verdicts."""
        history = self.history
        is_stale = not is_due or history.episodes >= 2 * history.best_scored_at
        is_thin = history.best_episodes < self.scoring_range()[1]
        return bool(
            (history.seeds_repeat is False and is_stale)
            or (is_thin and not is_due and not history.best_is_deterministic)
            or (self.bounds and not history.best_verdicts)
        )

    def score_best_again(self, best: Policy, is_due: bool) -> None:
        indices = self.indices(is_due=False)
        candidate = self.score(best, None, indices, is_due=False)
        if not candidate.is_given_up:
            self.history.note_best(confirmed := self.confirm(best, candidate, indices, False))
            if is_due:
                self.schedule.to_beat = confirmed.rank

    def check_peaks(self, best: Policy) -> None:
        """Judge bounds on every episode anew, since the best was picked for keeping them."""
        history, verdicts = self.history, self.history.best_verdicts
        kept = [
            index for index, each in enumerate(verdicts) if each["every_episode"] and each["kept"]
        ]
        if not kept or history.best_is_deterministic or self.runner.is_overdue():
            return
        affordable = min(CHECKING_EPISODES, SCORING_STEPS // max(1, history.longest_episode))
        candidate = self.new_candidate(None, max(affordable, self.scoring_range()[1]), is_due=False)
        seeds = map(self.seed_at, itertools.count(SPARE_SEEDS + history.episodes))
        self.runner.evaluator.renew_instances()
        self.runner.play(best, candidate, seeds)
        for index in [] if candidate.is_void else kept:
            verdicts[index] = candidate.verdicts[index]
            if not verdicts[index]["kept"] and history.best_compliance == 0:
                history.best_compliance, history.best_failed_check = candidate.rank.compliance, True

    def warn_of_doubts(self, candidate: Candidate) -> None:
        score = candidate.agent
        if candidate.is_cut_short:
            log.warning(
                "The score at step %s is of an episode cut short after %s steps, and cannot solve "
                "the task. Set env.max_episode_steps.",
                *(f"{self.steps:,}", f"{max(score.lengths + candidate.baseline.lengths):,}"),
            )
        is_news = self.history.last_return is None or candidate.known_deterministic
        if is_news and score.declared_deterministic and len(set(score.returns)) > 1:
            log.warning(NOT_DETERMINISTIC)
