"""Reads all that `data` names, as the environment under `env.wrappers` would have given it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.config.plugins import find_callable
from ddpg_lightning.config.schema import DataConfig, EnvConfig
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.spaces.actions import CompositeActions, action_adapter
from ddpg_lightning.envs.spaces.masks import WITHOUT_MASKS
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.playback import CHANGED_ACTIONS, Playback, through_wrappers
from ddpg_lightning.logs.sources import find_sources, refuse_more_steps
from ddpg_lightning.logs.task import Task

log = logging.getLogger(__name__)

FACTORY_WRAPPERS = (
    "it is taken to have passed already through {}, which env.id puts on. If it was recorded "
    "without them, move them to env.wrappers"
)


def read_logs(data: DataConfig, env: EnvConfig, simulator: Description, capacity: int) -> Episodes:
    if simulator.wrappers_change_actions:
        raise InputError(CHANGED_ACTIONS)
    if isinstance(simulator.actions, CompositeActions):
        raise InputError(
            "data: logs of a Dict or Tuple action cannot be read. Let your environment take one "
            "Box or MultiDiscrete, or imitate the controller that made them."
        )
    if simulator.observations.mask_size:
        raise InputError(
            "data: a log holds an action mask only as a part of the observation. Put it there, "
            f"under the key action_mask. {WITHOUT_MASKS}"
        )
    plant, limit = simulator.plant_spaces, simulator.time_limit
    seen = ObservationAdapter(plant[0]) if plant else simulator.observations
    actions = action_adapter(plant[1]) if plant else simulator.actions
    labels = list(seen.labels(env.names if len(env.names) == len(seen.labels()) else ()))
    reward = find_callable(data.reward, "data.reward") if data.reward else None
    task = Task(env, seen, actions, labels, data.columns, reward, limit, capacity)
    logs = read_sources(data.files, task, simulator.factory_wrappers)
    if plant:
        return through_wrappers(logs, Playback(*plant), env.wrappers, simulator.observations, limit)
    return logs


def read_sources(files: Sequence[str], task: Task, wrappers: Sequence[str] = ()) -> Episodes:
    """Reads all the logs. `wrappers` are those that the environment's factory applies."""
    parts, steps = [], 0
    for source in find_sources(files):  # pandas and Minari are slow to import
        if isinstance(source, Path):
            from ddpg_lightning.logs.from_table import read_tables

            parts.append(read_tables(source, task))
        else:
            from ddpg_lightning.logs.from_minari import read_minari

            parts.append(read_minari(source, task))
        refuse_more_steps(steps := steps + len(parts[-1].rewards), task.capacity)
        if wrappers:
            task.note(str(source), FACTORY_WRAPPERS.format(", ".join(wrappers)))
    for note, (first, *others) in task.notes.items():
        log.warning("data: %s%s: %s.", first, f" and {len(others):,} more" if others else "", note)
    return Episodes.joined(parts)
