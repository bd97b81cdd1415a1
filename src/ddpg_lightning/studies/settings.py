"""Configs as flat `{dotted key: value}` mappings, for comparing and naming them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ddpg_lightning.config.schema import DEFAULT_MINUTES, Config

Settings = dict[str, Any]

_PER_RUN_KEYS = ("seed", "run_dir", "version")
TASK_KEYS = (
    "env.id",
    "env.kwargs",
    "env.reset_options",
    "env.max_episode_steps",
    "env.randomize",
    "env.disturb",
    "evaluation.env",
    "require",
)
# What runs are measured on. No preset sets these, and no search may.
FIXED_KEYS = (*TASK_KEYS, *_PER_RUN_KEYS, "algorithm", "stop", "baseline", "env.metrics")
_BUDGET_UNITS = ("episodes", "steps", "minutes")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


_DEFAULTS = flatten(asdict(Config())) | {"env.action_masks": False}  # no earlier run read one


def settings_of(config: Mapping[str, Any]) -> Settings:
    """What the runs of one variant share: all but the seed and the folder.

    A key that is newer than the run has its default.
    """
    settings = _DEFAULTS | flatten(config)
    return {key: value for key, value in settings.items() if key not in _PER_RUN_KEYS}


def is_under(key: str, sections: Sequence[str]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def budget_of(settings: Settings) -> dict[str, float]:
    """The budgets that are set, by unit."""
    limits = {unit: settings.get(f"stop.max_{unit}") for unit in _BUDGET_UNITS}
    given = {unit: limit for unit, limit in limits.items() if limit is not None}
    return given or {"minutes": DEFAULT_MINUTES}


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


def pairs_text(values: Settings) -> str:
    return " ".join(f"{key}={value_text(value)}" for key, value in values.items())


def fingerprint(settings: Settings) -> str:
    return json.dumps(settings, sort_keys=True, default=str)


def varying_keys(all_settings: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    return [key for key in keys if len({repr(each.get(key)) for each in all_settings}) > 1]


def describe_change(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """The first few differences of two configs in words, or nothing if there are none."""
    before, now = settings_of(stored), settings_of(wanted)
    changes = [
        f"{key} was {value_text(before.get(key))} and is now {value_text(now.get(key))}"
        for key in varying_keys([before, now])
    ]
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if changes[3:] else "")
