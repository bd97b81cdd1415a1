"""What a run's evaluations have found so far."""

from dataclasses import dataclass, field

from ddpg_lightning.envs.metrics import Figures, mean_figures
from ddpg_lightning.evaluation.trial import UNRANKED, Rank, Trial


@dataclass
class History:
    episodes: int = 0
    steps: int = 0
    last_at_step: int = 0
    last_return: float | None = None
    last_metrics: Figures = field(default_factory=dict)
    # Of the saved policy's score.
    best_return: float | None = None
    best_episodes: int = 100  # as every solved run had, before checkpoints held this
    best_is_cut_short: bool = False
    best_is_partial: bool = False
    best_is_deterministic: bool = False
    best_metrics: Figures = field(default_factory=dict)
    best_compliance: float = 0.0
    best_terminated: float = 0.0  # the share of its episodes
    best_updates: int | None = None  # that it had had
    best_scored_at: int = 0  # in `episodes`
    # The baseline's: on the best policy's seeds, on the last evaluation's, and summed over all.
    baseline_at_best: float | None = None
    baseline_metrics: Figures = field(default_factory=dict)
    baseline_total: float = 0.0
    longest_episode: int = 0  # of those that ended by themselves
    seeds_repeat: bool | None = None
    failed_seeds: list[int] = field(default_factory=list)
    baseline_episodes: dict[int, dict] = field(default_factory=dict)  # by seed, to be used again

    def count(self, trial: Trial) -> None:
        self.episodes += trial.agent.episodes
        self.steps += trial.steps
        self.baseline_total += sum(trial.baseline.returns)

    def note_latest(self, trial: Trial, at_step: int) -> None:
        self.last_at_step, self.last_return = at_step, trial.agent.mean
        self.last_metrics = mean_figures(trial.agent.metrics)
        self.baseline_metrics = mean_figures(trial.baseline.metrics)

    def note_best(self, trial: Trial) -> None:
        self.best_return, self.best_episodes = trial.agent.mean, trial.agent.episodes
        self.best_is_cut_short, self.best_scored_at = trial.is_cut_short, self.episodes
        self.best_is_partial, self.best_is_deterministic = trial.is_partial, trial.is_deterministic
        self.best_metrics, self.best_compliance = (
            mean_figures(trial.agent.metrics),
            trial.compliance,
        )
        self.best_terminated = trial.agent.terminations / trial.agent.episodes
        self.baseline_at_best = trial.baseline.mean if trial.baseline.returns else None

    def best_rank(self, threshold: float | str | None) -> Rank:
        if self.best_return is None:
            return UNRANKED
        rival = (self.baseline_at_best or 0.0) if threshold == "baseline" else 0
        return Rank(self.best_compliance, self.best_return - rival)
