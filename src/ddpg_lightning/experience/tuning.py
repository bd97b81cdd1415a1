"""Measures the run for the recipe, and holds the hyperparameters in force."""

from typing import Any

import numpy as np

from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.recipe import RunStatistics, Settings, recipe
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.store import Store

REWARDS_READ = 2048
SPARSE_SHARE = 0.1  # of the rewards, at most, reach the mean of sparse ones
UNEXPLAINED = 0.1  # in deviations of the reward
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
        """Returns the run's statistics. It reads the replay only if that has changed."""
        store, rules, actions = self.store, self.collector.rules, self.collector.simulator.actions
        if self.measured_at != (now := (store.replay.steps.added, bool(store.hindsight))):
            learns_noise = self.collector.explorer.entropy is not None
            sizes = len(store.scaling.mean), actions.is_continuous, learns_noise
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
    task = task._replace(terminates=bool(terminated.any()))
    if hindsight:  # which leaves no reward sparse
        return task._replace(
            longest_episode=int((stop - first).max()),
            goals_are_static=hindsight.eventful_share() < STATIC_SHARE,
        )
    indices = replay.spread(REWARDS_READ)
    rewards = replay.steps.take("reward", indices)
    if rewards.min() == rewards.max():  # above 0, and where episodes end, it pays for surviving
        return task._replace(rewards_are_sparse=not (task.terminates and rewards[0] > 0))
    is_sparse = are_sparse(rewards) or are_action_costs(
        rewards, replay.steps.take("action", indices)
    )
    return task._replace(rewards_are_sparse=is_sparse)


def are_action_costs(rewards: np.ndarray, actions: np.ndarray) -> bool:
    """Whether the size of the action explains these rewards, so that they say nothing of a goal."""
    sizes = np.abs(actions, dtype=np.float64)
    terms = np.column_stack([np.ones(len(sizes)), sizes.sum(axis=1), np.square(sizes).sum(axis=1)])
    residuals = rewards - terms @ np.linalg.lstsq(terms, rewards, rcond=None)[0]
    return bool(np.abs(residuals).max() < UNEXPLAINED * rewards.std())


def are_sparse(rewards: np.ndarray) -> bool:
    """Whether a few large rewards lift the mean of these above nearly all the others."""
    return bool(np.mean(rewards < rewards.mean(dtype=np.float64)) > 1 - SPARSE_SHARE)
