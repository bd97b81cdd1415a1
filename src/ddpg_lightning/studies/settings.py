"""Configs as flat `{dotted key: value}` mappings, for comparing and naming them."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ddpg_lightning.config.schema import DEFAULT_MINUTES, Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError

Settings = dict[str, Any]

_PER_RUN_KEYS = ("seed", "run_dir", "version")
_TASK_KEYS = (
    "env.id",
    "env.kwargs",
    "env.reset_options",
    "env.max_episode_steps",
    "evaluation.env",
)
_BUDGET_UNITS = ("episodes", "steps", "minutes")
_SEED_LINE = re.compile(r"^seed: (\d+)$", re.MULTILINE)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


_DEFAULTS = flatten(asdict(Config()))


def settings_of(config: Mapping[str, Any]) -> Settings:
    """What the runs of one variant share: all but the seed and the folder.

    A key that is newer than the run has its default.
    """
    settings = _DEFAULTS | flatten(config)
    return {key: value for key, value in settings.items() if key not in _PER_RUN_KEYS}


def is_under(key: str, sections: Sequence[str]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def defines_task(key: str) -> bool:
    return is_under(key, _TASK_KEYS)


def budget_of(settings: Settings) -> dict[str, float]:
    """The budgets that are set, by unit."""
    limits = {unit: settings.get(f"stop.max_{unit}") for unit in _BUDGET_UNITS}
    return {unit: limit for unit, limit in limits.items() if limit is not None} or {
        "minutes": DEFAULT_MINUTES
    }


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


def fingerprint(settings: Settings) -> str:
    return json.dumps(settings, sort_keys=True, default=str)


def varying_keys(all_settings: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    return [key for key in keys if len({repr(each.get(key)) for each in all_settings}) > 1]


def describe_change(before: Settings, now: Settings) -> str:
    """The first few differences in words, or nothing if there are none."""
    changes = [
        f"{key} was {value_text(before.get(key))} and is now {value_text(now.get(key))}"
        for key in varying_keys([before, now])
    ]
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if changes[3:] else "")


def read_run_config(path: Path) -> dict[str, Any]:
    """A run's config.yaml. Seeds share one parse, since YAML is the slow part of a large study."""
    text = path.read_text(encoding="utf-8", errors="replace")
    seed = _SEED_LINE.search(text)
    try:
        config = _parse_once(_SEED_LINE.sub("", text))
    except InputError as error:
        raise InputError(f"{path} is damaged. {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("env"), dict):
        raise InputError(f"{path} is not the config of a run.")
    return {**config, "seed": int(seed[1])} if seed else config


@functools.lru_cache(maxsize=64)
def _parse_once(text: str) -> Any:
    return parse_yaml(text, "config.yaml")
