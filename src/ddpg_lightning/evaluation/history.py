"""What a run's evaluations have found so far."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ddpg_lightning.config.bounds import Bound, Verdict
from ddpg_lightning.envs.metrics import Figures, mean_figures
from ddpg_lightning.evaluation.candidate import RETURN, UNRANKED, Candidate, Rank
from ddpg_lightning.evaluation.disasters import Disasters
from ddpg_lightning.evaluation.score import Score


@dataclass
class History:
    episodes: int = 0
    steps: int = 0
    last_at_step: int = 0
    last_return: float | None = None
    last_metrics: Figures = field(default_factory=dict)
    last_missing: dict[str, int] = field(default_factory=dict)  # episodes, by metric
    last_episodes: int = 0
    last_verdicts: list[Verdict] = field(default_factory=list)
    # Of the saved policy's score.
    best_return: float | None = None
    best_episodes: int = 100  # as every solved run had, before checkpoints held this
    best_is_cut_short: bool = False
    best_is_partial: bool = False
    best_is_deterministic: bool = False
    best_metrics: Figures = field(default_factory=dict)
    best_verdicts: list[Verdict] = field(default_factory=list)
    best_compliance: float = 0.0
    best_failed_check: bool = False  # it broke a bound only on episodes after those that picked it
    best_terminated: float = 0.0  # the share of its episodes
    best_lengths: list[int] = field(default_factory=list)
    best_updates: int | None = None  # that it had had
    best_scored_at: int = 0  # in `episodes`
    excluded_failure_rate: float | None = None  # by the test that it passed
    test_was_too_long: bool = False  # for any policy
    # The baseline's: on the best policy's seeds, on the last evaluation's, and summed over all.
    baseline_at_best: float | None = None
    baseline_metrics: Figures = field(default_factory=dict)
    baseline_missing: dict[str, int] = field(default_factory=dict)
    baseline_total: float = 0.0
    longest_episode: int = 0  # of those that ended by themselves
    seeds_repeat: bool | None = None
    failed_seeds: list[int] = field(default_factory=list)
    baseline_episodes: dict[int, dict] = field(default_factory=dict)  # by seed, to be used again
    disasters: dict[str, Disasters] = field(default_factory=dict)

    def count(self, candidate: Candidate) -> None:
        self.episodes += candidate.agent.episodes
        self.steps += candidate.steps
        self.baseline_total += sum(candidate.baseline.returns)
        self.test_was_too_long |= bool(candidate.test and candidate.test.is_too_long)
        if not candidate.is_cut_short:
            self.note_episodes("evaluation", candidate.agent, candidate.bounds)

    def note_episodes(self, source: str, score: Score, bounds: Sequence[Bound]) -> None:
        """Look for disasters, in the return and under each bound."""
        series: dict[str, Sequence[float | None]] = {RETURN: score.returns}
        for bound in bounds:
            values = (each.get(bound.metric) for each in score.metrics)
            series[bound.name] = [None if each is None else bound.slack(each) for each in values]
        for name, figures in series.items():
            disasters = self.disasters.setdefault(name, Disasters())
            for value, length, terminated in zip(
                figures, score.lengths, score.terminated, strict=True
            ):
                if value is not None:
                    disasters.add(source, float(value), length, terminated)

    def note_latest(self, candidate: Candidate, at_step: int) -> None:
        self.last_at_step, self.last_return = at_step, candidate.agent.mean
        self.last_metrics = mean_figures(candidate.agent.metrics)
        self.last_missing = candidate.agent.missing_counts()
        self.last_episodes, self.last_verdicts = candidate.agent.episodes, candidate.verdicts
        self.baseline_missing = candidate.baseline.missing_counts()
        self.baseline_metrics = mean_figures(candidate.baseline.metrics)

    def note_best(self, candidate: Candidate) -> None:
        score, test = candidate.agent, candidate.test
        self.best_return, self.best_episodes = score.mean, score.episodes
        self.best_is_cut_short, self.best_scored_at = candidate.is_cut_short, self.episodes
        self.best_is_partial = candidate.is_partial
        self.best_is_deterministic = candidate.is_deterministic
        self.best_metrics, self.best_verdicts = mean_figures(score.metrics), candidate.verdicts
        self.best_compliance, self.best_failed_check = candidate.rank.compliance, False
        self.best_terminated = sum(score.terminated) / score.episodes
        self.best_lengths = list(score.lengths)
        self.baseline_at_best = candidate.baseline.mean if candidate.baseline.returns else None
        self.excluded_failure_rate = test.excluded_rate if test and candidate.solves else None

    def best_rank(self, threshold: float | str | None) -> Rank:
        if self.best_return is None:
            return UNRANKED
        rival = (self.baseline_at_best or 0.0) if threshold == "baseline" else 0
        return Rank(self.best_compliance, self.best_return - rival)

    def verdicts(self, bounds: Sequence[Bound]) -> list[Verdict]:
        """Returns the saved policy's verdicts. An older checkpoint holds only its means."""
        means = self.best_metrics
        return self.best_verdicts or [bound.verdict(means.get(bound.metric)) for bound in bounds]

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "History":
        history = cls(**state)
        saved = state.get("disasters", {})
        history.disasters = {name: Disasters(**each) for name, each in saved.items()}
        return history
