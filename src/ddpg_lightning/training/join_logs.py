"""`data`: puts logged steps into a new run's replay, with weights for teaching the actor."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.schema import DataConfig
from ddpg_lightning.envs.goals import DESIRED, GoalReward
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import InputError, UserCodeError
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.other_goals import OtherGoals, draw_other_goals, step_of
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.playback import CHANGED_ACTIONS, Playback, as_decisions, through_wrappers
from ddpg_lightning.logs.sources import find_sources, refuse_more_steps
from ddpg_lightning.text import count_of

log = logging.getLogger(__name__)

# Before the first episode: one for each logged step, within these.
FEWEST_UPDATES, MOST_UPDATES = 2000, 10_000
MOST_STEPS_DOUBLED = 60_000
GOOD_QUANTILE, DEVIATIONS = 0.9, 0.75
EPISODES_SIZED, STEPS_RELABELLED = 100, 30_000


def join_logs(data: DataConfig, dataset: ExperienceDataset) -> None:
    logs = read_logs(data, dataset)
    clipped, actions = dataset.collector.clipped, dataset.simulator.actions
    vectors = actions.vectors_of(logs.actions).clip(-1, 1)
    logs = logs._replace(
        actions=vectors, rewards=logs.rewards.clip(clipped.lowest, clipped.highest)
    )
    logs = as_decisions(logs, dataset.memory)
    if too_far := np.count_nonzero((np.abs(logs.actions) > 1.001).any(axis=1)):
        log.warning(
            "%s move further than policy.max_move allows.", count_of(int(too_far), "logged step")
        )
    steps, schedule = len(logs.rewards), dataset.schedule
    returns = np.add.reduceat(logs.rewards, logs.starts)
    weights = teaching_weights(returns, logs.lengths, logs.terminated).repeat(logs.lengths)
    advice = np.column_stack([logs.actions.clip(-1, 1), weights])
    rows = {
        "observation": logs.observations,
        "action": logs.actions,
        "reward": logs.rewards,
        "advice": advice,
    }
    dataset.replay.add_episodes(rows, logs.lengths, logs.last_observations, logs.terminated)
    dataset.logged_steps = steps

    stack = dataset.pace.stack
    for start in range(0, steps, dataset.steps_held):
        part = slice(start, start + dataset.steps_held)
        dataset.scaling.observe(np.tile(logs.observations[part], stack), logs.rewards[part])
    ranks = np.linspace(0, len(returns) - 1, EPISODES_SIZED).astype(int)
    for index in returns.argsort()[np.unique(ranks)]:
        rewards = logs.rewards[logs.starts[index] :][: logs.lengths[index]]
        dataset.scaling.observe_returns(rewards.tolist(), dataset.gamma, logs.terminated[index])
    if dataset.hindsight:
        relabel_logs(logs, dataset)
    schedule.warmup_steps, schedule.doubled_until = 0, min(2 * steps, MOST_STEPS_DOUBLED)
    schedule.extra_updates += min(max(steps, FEWEST_UPDATES), MOST_UPDATES)
    log.warning(
        "Learning from %s in %s, with a mean return of %.5g.",
        *(count_of(steps, "logged step"), count_of(len(returns), "episode"), returns.mean()),
    )


def read_logs(data: DataConfig, dataset: ExperienceDataset) -> Episodes:
    simulator, env, capacity = dataset.simulator, dataset.env, dataset.replay.capacity
    if simulator.wrappers_change_actions:
        raise InputError(CHANGED_ACTIONS)
    plant = simulator.plant_spaces
    observations = ObservationAdapter(plant[0]) if plant else simulator.observations
    actions = action_adapter(plant[1]) if plant else simulator.actions
    labels = list(
        observations.labels(env.names if len(env.names) == len(observations.labels()) else ())
    )
    parts = []
    for source in find_sources(data.files):  # pandas and Minari are slow to import
        if isinstance(source, Path):
            from ddpg_lightning.logs.from_csv import read_csv

            parts.append(read_csv(source, observations, actions, labels, data.columns))
        else:
            from ddpg_lightning.logs.from_minari import read_minari

            parts.append(read_minari(source, observations, actions, capacity))
        refuse_more_steps(sum(len(part.rewards) for part in parts), capacity)
    logs = Episodes.joined(parts)
    if plant:
        wrapped = env.wrappers, simulator.observations, simulator.time_limit
        return through_wrappers(logs, Playback(*plant), *wrapped)
    return logs


def teaching_weights(
    returns: np.ndarray, lengths: np.ndarray, terminated: np.ndarray
) -> np.ndarray:
    """1 for the best episodes, and falling fast. Where none ends, they compare by step."""
    scores = returns if terminated.any() else returns / lengths
    behind = np.maximum(np.quantile(scores, GOOD_QUANTILE) - scores, 0)
    return np.exp(-behind / (DEVIATIONS * scores.std() or 1))


def relabel_logs(logs: Episodes, dataset: ExperienceDataset) -> None:
    """The earliest steps only, since each takes several calls of compute_reward."""
    size, rng = dataset.simulator.observations.size, random_stream(dataset.seed, "logged goals")
    for start, (frames, _, rewards, terminated) in zip(logs.starts, logs.each(), strict=True):
        if start >= STEPS_RELABELLED or dataset.pace.action_repeat > 1:
            return
        kept = STEPS_RELABELLED - start
        episode = frames[: kept + 1, -size:], rewards[:kept], terminated and len(rewards) <= kept
        try:
            goals = dataset.pool.call(
                partial(
                    goals_of_logged, *episode, dataset.collector.clipped, int(rng.integers(2**32))
                )
            )
        except UserCodeError:
            log.warning(
                "The logs keep their own goals: compute_reward needs an info that they lack."
            )
            return
        dataset.store_goals(start, goals)


def goals_of_logged(
    flat: np.ndarray, rewards: np.ndarray, terminated: bool, clipped: Any, seed: int, held: Any
) -> OtherGoals:
    env = held["training"].env
    seen: list[Any] = [spaces.unflatten(env.observation_space, row) for row in flat]
    decisions = [
        [
            step_of(
                seen[index][DESIRED],
                seen[index + 1],
                {},
                reward,
                terminated and index == len(rewards) - 1,
            )
        ]
        for index, reward in enumerate(rewards)
    ]
    return draw_other_goals(decisions, GoalReward(env), clipped, np.random.default_rng(seed))
