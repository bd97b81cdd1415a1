"""What a resumed run may change, and what it must keep."""

import contextlib
import math
from typing import Any, NamedTuple

from ddpg_lightning.config.loading import (
    Overrides,
    config_from_dict,
    config_to_yaml,
    differing_keys,
    load_config,
)
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.envs.pool.pool import pool_for
from ddpg_lightning.envs.probe import Probe
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import is_missing
from ddpg_lightning.storage.checkpoint import read_whole_checkpoint, tensor_to_bytes
from ddpg_lightning.storage.migration import RUN_KEY
from ddpg_lightning.storage.part_state import restored
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import shell_command
from ddpg_lightning.training.assemble import Resumed
from ddpg_lightning.training.changed_simulator import changed_environment, refuse_changed_simulator
from ddpg_lightning.training.from_logs import on_saved_plant
from ddpg_lightning.training.saved_critics import saved_embedding

CHANGEABLE = (
    "stop.",
    "evaluation.",
    "checkpoint.",
    "backend",
    "precision",
    "threads",
    "accelerator",
    "logger",
    "env.deterministic",
    "env.single_instance",
    "env.rebuild",
    "env.workers",
    "env.max_failures",
    "env.timeout_seconds",
)
ENVIRONMENT = (
    "env.id",
    "env.kwargs",
    "env.reset_options",
    "env.randomize",
    "env.disturb",
    "env.wrappers",
    "env.max_episode_steps",
)


class Resumption(NamedTuple):
    config: Config
    is_changed: bool
    resumed: Resumed | None  # None for a run that was killed before its first checkpoint


def plan_resumption(folder: RunFolder, overrides: Overrides) -> Resumption:
    """Checks the overrides, and returns what resuming will do.

    The config comes from config.yaml, so that only a file which people can read names code.
    """
    config = on_saved_plant(load_config(folder.config, overrides), folder)
    run = resumed = None
    if folder.checkpoint.exists():
        run = (checkpoint := read_whole_checkpoint(folder.checkpoint))[RUN_KEY]
        saved = config_from_dict(stored := parse_yaml(run["config"], str(folder.checkpoint)))
        if not stored["env"].get("action_masks"):  # earlier releases read none, and it goes on so
            saved.env.action_masks = config.env.action_masks = False
        refuse_shrunk_budget(saved, config, run["experience"]["collector"])
        resumed = Resumed(
            run["probe"] and Probe(**run["probe"]),
            steps_held(run["experience"]["replay"]),
            saved_embedding(checkpoint, saved.critics.embedding),
        )
    elif was_killed_at_its_start(folder):
        saved = load_config(folder.config)
    else:
        raise InputError(f"{folder.checkpoint} is missing, so this run cannot be resumed")

    changed = differing_keys(saved, config)
    if keys := [key for key in changed if key in ENVIRONMENT]:
        raise changed_environment(folder, f"a resumed run cannot change {', '.join(keys)}.")
    if keys := [key for key in changed if key.startswith("evaluation.env.")]:
        raise InputError(
            f"a resumed run cannot change {keys[0]}, since its scores would not compare. "
            f"Start a new run, with {shell_command(f'init_from={folder.path}')}"
        )
    names = {key: (getattr(saved, key), getattr(config, key)) for key in ("baseline", "imitate")}
    moved = [key for key, (old, new) in names.items() if old and new and is_missing(old)]
    # Else a run could never go on once its environment is refused for hindsight.
    turned_off = ["replay.hindsight"] if config.replay.hindsight is False else []
    changeable = (*CHANGEABLE, *moved, *turned_off)
    if refused := [key for key in changed if not key.startswith(changeable)]:
        allowed = ", ".join(key.replace(".", ".*") for key in CHANGEABLE)
        raise InputError(
            f"a resumed run cannot change {', '.join(refused)}; only {allowed}. "
            "Start a new run for that."
        )
    if run and config.checkpoint.check_env:
        with contextlib.closing(pool_for(config.env, most_workers=1)) as pool:
            policy = tensor_to_bytes(run["policy"])
            recording = restored(run["experience"]["recording"])
            pool.call(lambda _: refuse_changed_simulator(folder, config, policy, recording))
    return Resumption(config, bool(changed), resumed)


def steps_held(replay: dict[str, Any]) -> int:
    if "rows" in replay:  # version 1
        return len(replay["rows"])
    return int(min(replay["steps"]["added"], replay["steps"]["capacity"]))


def was_killed_at_its_start(folder: RunFolder) -> bool:
    """Returns whether the run can start again without overwriting anything trained or edited."""
    if folder.episodes.exists():
        return folder.episodes.read_bytes().count(b"\n") <= 1 and not folder.summary.exists()
    is_ours = folder.config.read_bytes() == config_to_yaml(load_config(folder.config)).encode()
    return is_ours and not folder.policy.exists() and not folder.summary.exists()


def refuse_shrunk_budget(saved: Config, config: Config, spent: dict[str, int]) -> None:
    for unit in ("episodes", "steps"):
        before, now = (getattr(each.stop, f"max_{unit}") for each in (saved, config))
        if now is not None and now < min(spent[unit], before or math.inf):
            raise InputError(
                f"stop.max_{unit} counts from the run's start, and it has had {spent[unit]:,} "
                f"{unit} already; got {now:,}"
            )
