"""`data`: puts logged steps into a new run's replay, with their weights in behaviour cloning."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.schema import DataConfig
from ddpg_lightning.envs.goals import DESIRED, GoalReward
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import UserCodeError
from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.other_goals import OtherGoals, draw_other_goals, step_of
from ddpg_lightning.experience.replay import IMITATION
from ddpg_lightning.experience.store import Store
from ddpg_lightning.logs.episodes import Episodes, info_at
from ddpg_lightning.logs.playback import as_decisions
from ddpg_lightning.logs.reading import read_logs
from ddpg_lightning.text import count_of, readable

log = logging.getLogger(__name__)

GOOD_QUANTILE, DEVIATIONS = 0.9, 0.75
EPISODES_SIZED, STEPS_RELABELLED = 100, 30_000


def join_logs(data: DataConfig, dataset: ExperienceDataset) -> None:
    collector, store = dataset.collector, dataset.store
    logs = read_logs(data, collector.env, collector.simulator, store.replay.capacity)
    clipped, actions = collector.clipped, collector.simulator.actions
    vectors = actions.vectors_of(logs.actions).clip(-1, 1)
    if guard := collector.memory.guard:
        low, high, _ = guard.verdict(logs.observations)
        if count := np.count_nonzero(((logs.actions < low) | (logs.actions > high)).any(axis=1)):
            log.warning(
                "%s would have been limited by policy.guard.", count_of(int(count), "logged step")
            )
    logs = logs._replace(
        actions=vectors, rewards=logs.rewards.clip(clipped.lowest, clipped.highest)
    )
    logs = as_decisions(logs, collector.memory)
    if too_far := np.count_nonzero((np.abs(logs.actions) > 1.001).any(axis=1)):
        log.warning(
            "%s move further than policy.max_move allows.", count_of(int(too_far), "logged step")
        )
    steps = len(logs.rewards)
    returns = np.add.reduceat(logs.rewards, logs.starts)
    weights = teaching_weights(returns, logs.lengths, logs.terminated).repeat(logs.lengths)
    rows = {"observation": logs.observations, "action": logs.actions, "reward": logs.rewards}
    rows[IMITATION] = np.column_stack([logs.actions.clip(-1, 1), weights])
    store.replay.add_episodes(rows, logs.lengths, logs.last_observations, logs.terminated)
    store.logged_steps = steps

    stack = collector.memory.config.stack
    for start in range(0, steps, store.steps_held):
        part = slice(start, start + store.steps_held)
        store.scaling.observe(np.tile(logs.observations[part], stack), logs.rewards[part])
    ranks = np.linspace(0, len(returns) - 1, EPISODES_SIZED).astype(int)
    for index in returns.argsort()[np.unique(ranks)]:
        rewards = logs.rewards[logs.starts[index] :][: logs.lengths[index]]
        store.scaling.observe_returns(rewards.tolist(), dataset.gamma, logs.terminated[index])
    if store.hindsight:
        relabel_logs(logs, collector, store, dataset.gamma)
    dataset.schedule.add_logs(steps)
    log.warning(
        "Learning from %s in %s, with a mean return of %s.",
        *(count_of(steps, "logged step"), count_of(len(returns), "episode")),
        readable(returns.mean()),
    )


def teaching_weights(
    returns: np.ndarray, lengths: np.ndarray, terminated: np.ndarray
) -> np.ndarray:
    """Returns 1 for the best episodes, and falling fast. Where none ends, they compare by step."""
    scores = returns if terminated.any() else returns / lengths
    behind = np.maximum(np.quantile(scores, GOOD_QUANTILE) - scores, 0)
    return np.exp(-behind / (DEVIATIONS * scores.std() or 1))


def relabel_logs(logs: Episodes, collector: Collector, store: Store, gamma: float) -> None:
    """Relabels the earliest steps only, since each takes several calls of compute_reward."""
    size, rng = collector.simulator.observations.size, random_stream(collector.seed, "logged goals")
    for start, (frames, _, rewards, terminated, infos) in zip(
        logs.starts, logs.each(), strict=True
    ):
        if start >= STEPS_RELABELLED or collector.memory.config.action_repeat > 1:
            return
        kept = STEPS_RELABELLED - start
        steps = frames[: kept + 1, -size:], rewards[:kept], terminated and len(rewards) <= kept
        settings = collector.clipped, int(rng.integers(2**32))
        try:
            goals = collector.pool.call(partial(goals_of_logged, (*steps, infos), *settings))
        except UserCodeError:
            log.warning(
                "The logs keep their own goals: compute_reward needs an info that they lack."
            )
            return
        store.add_goals(start, goals, gamma)


def goals_of_logged(
    episode: tuple[np.ndarray, np.ndarray, bool, dict],
    clipped: Callable[[float], float],
    seed: int,
    held: Held,
) -> OtherGoals:
    (flat, rewards, terminated, infos), env = episode, held["training"].env
    seen: list[Any] = [spaces.unflatten(env.observation_space, row) for row in flat]
    last = len(rewards) - 1 if terminated else None
    decisions = [
        [step_of(seen[step][DESIRED], seen[step + 1], info_at(infos, step), reward, step == last)]
        for step, reward in enumerate(rewards)
    ]
    return draw_other_goals(decisions, GoalReward(env), clipped, np.random.default_rng(seed))
