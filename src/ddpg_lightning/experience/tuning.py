"""Measures the run for the recipe, and holds the hyperparameters in force."""

from typing import Any

import numpy as np

from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.recipe import RunStatistics, Settings, recipe
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.store import Store

REWARDS_READ = 2048
# Rewards are sparse if their mean lies this many times as far above the low ones as their median.
SPARSITY, LOW_QUANTILE = 3, 0.1
PENALTY = 20  # in mean sizes of a reward
STATIC_SHARE = 0.3
CURVES = (
    *("gamma", "n_step", "smoothing", "actor_learning_rate", "critic_learning_rate"),
    *("saturation_penalty", "actor_tau", "noise_scale", "uniform_share"),
)


class Tuning:
    def __init__(self, settings: Settings, collector: Collector, store: Store) -> None:
        self.settings, self.collector, self.store = settings, collector, store
        self.measured_at: tuple[int, bool] | None = None
        self.statistics = self.measure()
        # Until the first episode, logs and restored steps are sized with the γ that was given.
        self.values = recipe(settings, self.statistics)._replace(gamma=settings.gamma)

    def configure(self, **settings: Any) -> None:
        self.settings = self.settings._replace(**settings)
        self.advance()

    def begin_round(self, updates: int) -> None:
        """γ and the annealed values change only here."""
        collector, cloning = self.collector, self.collector.cloning
        scale = cloning.noise_scale(float(collector.explorer.config.sigma)) if cloning else 1.0
        self.statistics = self.measure()._replace(
            steps=collector.steps, updates=updates, imitation_noise_scale=scale
        )
        self.values = recipe(self.settings, self.statistics)

    def refresh(self) -> None:
        """Takes in the steps that were stored since."""
        old, self.statistics = self.statistics, self.measure()
        self.advance(steps=old.steps, imitation_noise_scale=old.imitation_noise_scale)

    def advance(self, **statistics: Any) -> None:
        self.statistics = self.statistics._replace(**statistics)
        self.values = recipe(self.settings, self.statistics)._replace(gamma=self.values.gamma)

    def measure(self) -> RunStatistics:
        """It reads the replay only if that has changed."""
        store, rules, actions = self.store, self.collector.rules, self.collector.simulator.actions
        if self.measured_at != (now := (store.replay.steps.added, bool(store.hindsight))):
            sizes = len(store.scaling.mean), actions.size, actions.is_continuous
            task = RunStatistics(*sizes, bool(store.hindsight), bool(rules.teacher))
            self.measured_at, self.measured = now, measure(task, store.replay, store.hindsight)
        return self.measured._replace(rewards_are_costs=store.scaling.rewards_are_costs)

    def curves(self) -> dict[str, float]:
        curves = {name: getattr(self.values, name) for name in CURVES}
        curves["target_is_min"] = self.values.target_rule == "min"
        curves["largest_correlation"] = max(self.values.correlations)
        return {f"recipe/{name}": float(value) for name, value in curves.items()}


def measure(task: RunStatistics, replay: Replay, hindsight: Hindsight | None) -> RunStatistics:
    """`task`, with the replay's statistics filled in."""
    if not len(replay):
        return task
    first, stop, terminated = (
        replay.episodes.arrays[name][: len(replay.episodes)]
        for name in ("first", "stop", "terminated")
    )
    task = task._replace(terminated_share=np.count_nonzero(terminated) / len(terminated))
    if hindsight:  # which leaves no reward sparse
        return task._replace(
            longest_episode=int((stop - first).max()),
            goals_are_static=hindsight.eventful_share() < STATIC_SHARE,
        )
    rewards = replay.steps.take("reward", replay.spread(REWARDS_READ))
    if task.terminated_share:
        last_steps = stop[terminated] - 1
        endings = replay.steps.take("reward", last_steps[last_steps >= replay.oldest])
        is_penalised = endings.min(initial=0) < -PENALTY * np.abs(rewards).mean()
        task = task._replace(termination_is_penalised=bool(is_penalised))
    if rewards.min() == rewards.max():  # above 0, and where episodes end, it pays for surviving
        return task._replace(rewards_are_sparse=not (task.terminated_share and rewards[0] > 0))
    return task._replace(rewards_are_sparse=are_sparse(rewards))


def are_sparse(rewards: np.ndarray) -> bool:
    """Whether most of these rewards, which vary, are about the least."""
    # As np.quantile gives, which costs more than a short episode.
    ranks = (len(rewards) - 1) * np.array([LOW_QUANTILE, 0.5])
    low, median = np.interp(ranks, np.arange(len(rewards)), np.sort(rewards))
    return bool(rewards.mean(dtype=np.float64) - low > SPARSITY * (median - low))
