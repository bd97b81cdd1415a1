"""The search space: which keys are tuned, and over what."""

import copy
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.unused_keys import warn_of_keys_that_intel_ac_ignores
from ddpg_lightning.config.yaml_text import read_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.settings import FIXED_KEYS, Settings, flatten, is_under
from ddpg_lightning.versions import refuse_newer

DEFAULT_SPACE = Path(__file__).with_name("default_space.yaml")


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    whole: bool


@dataclass(frozen=True)
class Choices:
    values: list[Any]


Space = dict[str, Range | Choices]


def read_space(path: Path, configs: Sequence[dict[str, Any]]) -> Space:
    """Reads a search space, and tries its limits and choices on each config to catch mistakes."""
    tree = dict(read_yaml(path))
    refuse_newer("study", tree.pop("version", None), path)
    space: Space = {}
    for key, entry in _entries(tree):
        try:
            if key in space:
                raise InputError("it is named twice.")
            space[key] = _dimension(key, entry, configs)
        except InputError as error:
            raise InputError(f"{path}: {key}: {error}") from None
    if not space:
        raise InputError(f"{path} names no key to tune. Add one, such as `gamma: [0.98, 0.99]`.")
    if any(config["network"]["shared"] for config in configs):
        warn_of_keys_that_intel_ac_ignores(space)
    return space


def suggest(trial: Any, space: Space) -> dict[str, Any]:
    """An Optuna trial's values. Asked again, a trial gives the same ones."""
    values = {}
    for key, each in space.items():
        if isinstance(each, Choices):
            # As text, since Optuna stores no lists.
            texts = [json.dumps(value) for value in each.values]
            values[key] = json.loads(trial.suggest_categorical(key, texts))
        else:
            draw = trial.suggest_int if each.whole else trial.suggest_float
            values[key] = draw(key, each.low, each.high, log=each.log)
    return values


def with_tuned(config: dict[str, Any], values: Settings) -> dict[str, Any]:
    """Returns the config with a trial's values. Each has the effect that typing it has."""
    return asdict(load_config(config, values)) if values else copy.deepcopy(config)


def _entries(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each dotted key with its entry. Keys may also be nested, as in a config."""
    for name, entry in tree.items():
        is_section = isinstance(entry, dict) and all(
            isinstance(inner, dict | list) for inner in entry.values()
        )
        if is_section and entry:
            yield from _entries(entry, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", entry


def _dimension(key: str, entry: Any, configs: Sequence[dict[str, Any]]) -> Range | Choices:
    if is_under(key, FIXED_KEYS):
        raise InputError("this key cannot be tuned. Compare its values with `sweep --grid`.")
    if isinstance(entry, list) and entry:
        _as_configured(key, entry, configs)
        return Choices(list({json.dumps(value): value for value in entry}.values()))
    if not isinstance(entry, dict) or entry.keys() - {"log"} != {"low", "high"}:
        raise InputError("give a list of choices, or a range such as {low: 1, high: 9, log: true}.")
    bounds, log = [entry["low"], entry["high"]], entry.get("log", False)
    if not all(type(bound) in (int, float) and math.isfinite(bound) for bound in bounds):
        raise InputError("low and high must be finite numbers.")
    if bounds[0] >= bounds[1]:
        raise InputError("low must be below high.")
    if not isinstance(log, bool):
        raise InputError("log must be true or false.")
    if log and bounds[0] <= 0:
        raise InputError("with log: true, low must be above 0.")
    # The key's type decides, not the way in which the bounds were typed.
    low, high = _as_configured(key, bounds, configs)
    return Range(low, high, log, whole=isinstance(low, int) and isinstance(high, int))


def _as_configured(key: str, values: list[Any], configs: Sequence[dict[str, Any]]) -> list[Any]:
    tried = [[with_tuned(config, {key: value}) for value in values] for config in configs]
    return [flatten(config).get(key) for config in tried[0]]
