"""Reading a study's files back. A value of the wrong type is refused by its file and key."""

import functools
import math
import re
from pathlib import Path
from typing import Any

from ddpg_lightning.config.loading import stored_layer
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder

_SEED_LINE = re.compile(r"^seed: ([0-9]{1,9})$", re.MULTILINE)
_NUMBER_OR_NULL = (float, None)
_METRICS = {"*": _NUMBER_OR_NULL}
_COUNTS = ({"*": int}, None)
_BASELINE = {"name": str, "return": float, "metrics": _METRICS, "missing_metrics": _COUNTS}
_SUMMARY = {
    **{"version": int, "solved": bool, "episodes": int, "steps": int, "seconds": float},
    **dict.fromkeys(["best_return", "final_return", "excluded_failure_rate"], _NUMBER_OR_NULL),
    **dict.fromkeys(["updates", "eval_steps", "seed"], (int, None)),
    **dict.fromkeys(["stop_reason", "backend", "env", "algorithm"], (str, None)),
    **dict.fromkeys(["auto", "versions"], (dict, None)),
    "threshold": (float, math.inf, -math.inf, "baseline", None),
    **dict.fromkeys(["cut_short", "deterministic"], (bool, None)),
    "failed_episodes": ({"evaluation": int}, None),
    "metrics": (_METRICS, None),
    "missing_metrics": _COUNTS,
    "require": ([{"metric": str, "side": ("min", "max"), "limit": float}], None),
    "final_require": ([{"kept": bool}], None),
    "reward_wrappers": ([str], None),
    "baseline": (_BASELINE, None),
}


def read_summary(run_folder: Path) -> dict[str, Any] | None:
    """Returns a run's summary, or None if the run is unfinished."""
    folder = RunFolder(run_folder)
    if (summary := folder.read_summary()) is not None:
        check_types(folder.summary, summary, _SUMMARY)
    return summary


def read_run_config(path: Path) -> dict[str, Any]:
    """Reads a run's config.yaml. Seeds share one parse, since YAML is slow in a large study."""
    text = path.read_text(encoding="utf-8", errors="replace")
    seed = _SEED_LINE.search(text)
    try:
        config = _parse_once(_SEED_LINE.sub("", text))
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return {**config, "seed": int(seed[1])} if seed else config


@functools.lru_cache(maxsize=64)
def _parse_once(text: str) -> dict[str, Any]:
    config = parse_yaml(text, "its YAML")
    if not isinstance(config, dict) or "id" not in (layer := stored_layer(config)).get("env", {}):
        raise InputError("it has no env.id, so it is not the config of a run.")
    return layer


def check_types(path: Path, value: Any, expected: Any, key: str = "") -> None:
    """Refuses a value of the wrong type, naming its file and key.

    `expected` is a type, a value, a tuple of choices, [items] or {key: ...}, with * for any.
    """
    for choice in expected if isinstance(expected, tuple) else [expected]:
        if isinstance(choice, dict) and isinstance(value, dict):
            for name in value if "*" in choice else choice:
                check_types(path, value.get(name), choice.get("*") or choice[name], f"{key}.{name}")
            return
        if isinstance(choice, list) and isinstance(value, list):
            for item in value:
                check_types(path, item, choice[0], key)
            return
        if choice in (int, float) and type(value) in (int, choice):
            if abs(value) < 1e308:  # unlike math.isfinite, this takes integers of any size
                return
        elif type(value) is choice or value == choice:
            return
    found = "missing or null" if value is None else f"{value!r:.60}"
    raise InputError(f"{path} is damaged: {key[1:] or 'its content'!r} is {found}.")
