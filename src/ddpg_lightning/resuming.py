"""What a resumed run may change, and what it must keep."""

from collections.abc import Sequence
from typing import NamedTuple

from ddpg_lightning.checkpoint_file import read_checkpoint
from ddpg_lightning.config.loading import config_from_dict, differing_keys, load_config
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.run_folder import RunFolder

CHANGEABLE = ("stop.", "evaluation.", "checkpoint.", "backend", "threads", "accelerator")


class Resumption(NamedTuple):
    config: Config
    has_checkpoint: bool
    is_changed: bool


def plan_resumption(folder: RunFolder, overrides: Sequence[str]) -> Resumption:
    """The config comes from config.yaml, so that only a file which people can read names code."""
    config = load_config(folder.config, overrides)
    has_checkpoint = folder.checkpoint.exists()
    if has_checkpoint:
        text = read_checkpoint(folder.checkpoint)["config"]
        saved = config_from_dict(parse_yaml(text, str(folder.checkpoint)))
    elif folder.episodes.exists() and folder.episodes.read_bytes().count(b"\n") > 1:
        raise InputError(f"{folder.checkpoint} is missing, so this run cannot be resumed")
    else:
        saved = load_config(folder.config)  # it was killed before its first checkpoint

    changed = differing_keys(saved, config)
    if refused := [key for key in changed if not key.startswith(CHANGEABLE)]:
        allowed = ", ".join(key.replace(".", ".*") for key in CHANGEABLE)
        raise InputError(
            f"a resumed run cannot change {', '.join(refused)}; only {allowed}. "
            "Start a new run for that."
        )
    return Resumption(config, has_checkpoint, bool(changed))
