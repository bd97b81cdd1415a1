"""Makes a plant's record from logs, and from what a config says of their columns."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.forms import BUILT_IN
from ddpg_lightning.config.plugins import find_callable
from ddpg_lightning.config.schema import DataConfig, EnvConfig
from ddpg_lightning.envs.spaces.actions import BoxActions
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.columns import MissingColumn, without_unit
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.reading import read_sources
from ddpg_lightning.logs.task import Task
from ddpg_lightning.plant.env import Reward, reward_task
from ddpg_lightning.plant.plant import REWARD, Record
from ddpg_lightning.policy.memory import tracked_pairs

# Logged episodes of up to the first length are played whole, and longer ones in stretches.
LONGEST_WHOLE, STRETCH, FEWEST_EPISODES = 500, 200, 3
MOST_LOGGED, MOST_COLUMNS = 1_000_000, 100
FINEST_IN_FLOAT32 = 1e-4  # a column's deviation, over its mean


def reward_of(data: DataConfig) -> Reward:
    return find_callable(data.reward, "data.reward") if data.reward else None


def record_from_files(env: EnvConfig, data: DataConfig, track: list[Any]) -> Record:
    """Reads the logs as a Record, with spaces from `data.observations` and `data.actions`."""
    names = data.observations
    low_and_high = np.array([*data.actions.values()], "f4").T
    if len(names) + len(data.actions) > MOST_COLUMNS:
        raise InputError(f"data.observations and data.actions may name {MOST_COLUMNS} columns")
    actions, drawn = spaces.Box(*low_and_high), {*env.kwargs, *env.randomize}
    logged = list(names)
    while True:
        try:
            logs = read_columns(env, data, logged, actions)
            break
        except MissingColumn as error:
            if error.name not in drawn or not data.reward:
                raise
            logged.remove(error.name)
    absent = [index for index, name in enumerate(names) if name not in logged]
    for index in absent:
        logs = logs._replace(
            observations=np.insert(logs.observations, index, 0, axis=1),
            last_observations=np.insert(logs.last_observations, index, 0, axis=1),
        )
    deviations, sizes = logs.observations.std(axis=0), np.abs(logs.observations.mean(axis=0))
    is_fine = (np.ptp(logs.observations, axis=0) > 0) & (deviations < FINEST_IN_FLOAT32 * sizes)
    seen = spaces.Box(-np.inf, np.inf, (len(names),), np.float64 if is_fine.any() else np.float32)
    return record_of(logs, seen, actions, env, data, track, absent)


def read_columns(
    env: EnvConfig, data: DataConfig, names: Sequence[str], actions: spaces.Box
) -> Episodes:
    """Reads the named columns. Rewards come later, since they may need a randomised column."""
    seen = ObservationAdapter(spaces.Box(-np.inf, np.inf, (len(names),), np.float64))
    unpaid = (lambda rows, *_: np.zeros(len(rows))) if data.reward else None
    task = Task(env, seen, BoxActions(actions), names, data.columns, unpaid, None, MOST_LOGGED)
    return read_sources(data.files, task)


def record_of(
    logs: Episodes,
    observation_space: spaces.Space,
    action_space: spaces.Box,
    env: EnvConfig,
    data: DataConfig,
    track: list[Any],
    absent: Sequence[int] = (),
    earlier: int = 0,
) -> Record:
    observations = ObservationAdapter(observation_space)
    names = list(observations.labels(env.names))
    action_names = BoxActions(action_space).labels(env.action_names)
    given = [names.index(name) for name in data.given]
    # A set point acts on the controller alone, so its changes show what the action does.
    wanted = tracked_pairs(track, observations, env.names)[:, 1]
    drivers = [i for i in given if i not in wanted and np.ptp(logs.observations[:, i])]
    logs = with_known_endings(logs)

    measures = {} if data.reward else {REWARD: logs.rewards.copy()}
    for name, setting in env.metrics.items():
        if isinstance(setting, str) and setting != BUILT_IN and name not in names + action_names:
            measures[name] = column_of(logs, name)
    if REWARD in measures:  # that of a termination is modelled apart
        measures[REWARD][(logs.starts + logs.lengths - 1)[logs.terminated]] = np.nan
    measures = {name: each for name, each in measures.items() if not np.isnan(each).all()}

    lengths = logs.lengths[earlier:]
    lengths = lengths if logs.terminated[earlier:].all() else lengths[~logs.terminated[earlier:]]
    length = int(np.quantile(lengths, 0.5, method="higher"))
    if length > (LONGEST_WHOLE if len(lengths) >= FEWEST_EPISODES else STRETCH):
        length = STRETCH
    record = Record(
        *(observation_space, action_space, names, action_names, logs, given, drivers, list(absent)),
        measured=list(measures),
        measures=np.array([*measures.values()]).reshape(-1, len(logs.rewards)).T,
        length=env.max_episode_steps if isinstance(env.max_episode_steps, int) else length,
        earlier=earlier,
    )
    return with_rewards(record, env, data) if data.reward else record


def with_rewards(record: Record, env: EnvConfig, data: DataConfig) -> Record:
    """Adds the rewards of `data.reward`. A column that the logs lack takes its middle value."""
    seen, rows = record.observations.copy(), record.series.steps
    for index in record.absent:
        values = (env.randomize | env.kwargs)[record.names[index]]
        seen[:, index] = np.mean(values)
    task = reward_task(record, reward_of(data))
    rewards = task.rewards_of(seen[rows], record.logs.actions, seen[rows + 1])
    return dataclasses.replace(record, logs=record.logs._replace(rewards=rewards))


def with_known_endings(logs: Episodes) -> Episodes:
    """Leaves out a last step whose outcome no row holds, and terminations that are a time limit."""
    is_limit = logs.terminated.all() and np.ptp(logs.lengths) == 0
    episodes = []
    for seen, actions, rewards, terminated, infos in logs.each():
        if terminated and len(rewards) > 1 and np.array_equal(seen[-1], seen[-2]):
            paid = rewards[-2] + rewards[-1] * (not is_limit)
            seen, actions, rewards = seen[:-1], actions[:-1], np.append(rewards[:-2], paid)
        episodes.append(Episodes.one(seen, actions, rewards, terminated and not is_limit, infos))
    return Episodes.joined(episodes)


def column_of(logs: Episodes, name: str) -> np.ndarray:
    """One of the logs' other columns, with NaN in the episodes that lack it."""
    parts, key = [], without_unit(name)
    for length, infos in zip(logs.lengths, logs.infos, strict=True):
        found = [each for title, each in infos.items() if without_unit(title) == key]
        parts.append(found[0][:length] if found else np.full(length, np.nan))
    return np.concatenate(parts, dtype=float)
