"""What a resumed run may change, and what it must keep."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ddpg_lightning.checkpoint_file import read_checkpoint
from ddpg_lightning.config.loading import (
    config_from_dict,
    config_to_yaml,
    differing_keys,
    load_config,
)
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.envs.probe import Probe
from ddpg_lightning.errors import InputError
from ddpg_lightning.run_folder import RunFolder

CHANGEABLE = ("stop.", "evaluation.", "checkpoint.", "backend", "threads", "accelerator")


class Resumption(NamedTuple):
    config: Config
    has_checkpoint: bool
    is_changed: bool
    probe: Probe | None


def plan_resumption(folder: RunFolder, overrides: Sequence[str]) -> Resumption:
    """The config comes from config.yaml, so that only a file which people can read names code."""
    config = load_config(folder.config, overrides)
    has_checkpoint = folder.checkpoint.exists()
    probe = None
    if has_checkpoint:
        run = read_checkpoint(folder.checkpoint)
        saved = config_from_dict(parse_yaml(run["config"], str(folder.checkpoint)))
        refuse_shrunk_budget(saved, config, run["experience"]["collector"])
        probe = run["probe"] and Probe(**run["probe"])
    elif was_killed_at_its_start(folder):
        saved = load_config(folder.config)
    else:
        raise InputError(f"{folder.checkpoint} is missing, so this run cannot be resumed")

    changed = differing_keys(saved, config)
    if refused := [key for key in changed if not key.startswith(CHANGEABLE)]:
        allowed = ", ".join(key.replace(".", ".*") for key in CHANGEABLE)
        raise InputError(
            f"a resumed run cannot change {', '.join(refused)}; only {allowed}. "
            "Start a new run for that."
        )
    return Resumption(config, has_checkpoint, bool(changed), probe)


def was_killed_at_its_start(folder: RunFolder) -> bool:
    """Only then does starting again overwrite nothing that was trained, or written by hand."""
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
