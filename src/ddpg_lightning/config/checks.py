"""Check one layer of a config against the schema, and bring its values to their types."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ddpg_lightning.config.forms import (
    COLUMNS,
    LISTS,
    METRICS,
    NAMED_LISTS,
    RANDOMIZE,
    REQUIRE,
    checked_bounds,
    checked_draw,
    checked_entries,
    checked_metric,
)
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.values import (
    check_plain_data,
    checked_value,
    shown,
)
from ddpg_lightning.config.yaml_text import MAX_DEPTH
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest


def schema_keys(section: Any = Config, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field]]:
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from schema_keys(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


KEYS = dict(schema_keys())
FREE_FORM = [name for name, field in KEYS.items() if typing.get_origin(field.type) is dict]
SECTIONS = {name.rsplit(".", cut)[0] for name in KEYS for cut in (1, 2)} - KEYS.keys()


def checked_layer(entries: list[tuple[Any, Any]]) -> dict[str, Any]:
    """Nest (key, value) pairs, whose keys may be dotted, and refuse any mistake in them."""
    layer: dict[str, Any] = {}
    for path, value in checked_leaves(entries, ""):
        section = layer
        for name in path[:-1]:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                break
        if not isinstance(section, dict) or path[-1] in section:
            raise InputError(f"duplicate key '{'.'.join(path)}'")
        section[path[-1]] = value
    return layer


def checked_leaves(entries: Any, prefix: str) -> Iterator[tuple[list[str], Any]]:
    for name, value in entries:
        key = f"{prefix}{name}"
        if key.count(".") >= MAX_DEPTH:
            raise InputError(f"{key[:60]}… is past the limit of {MAX_DEPTH} levels of nesting")
        if key == "data" and not isinstance(value, Mapping):
            key = "data.files"
        if key in SECTIONS or key in FREE_FORM:
            if value is not None and not isinstance(value, Mapping):
                example = next((known for known in KEYS if known.startswith(f"{key}.")), None)
                raise InputError(
                    f"{key} holds keys, such as {example or f'{key}.NAME'}; got {shown(value)}"
                )
            if key in FREE_FORM and not value:
                yield key.split("."), {}
            yield from checked_leaves((value or {}).items(), f"{key}.")
        elif key in NAMED_LISTS:
            is_unset = value is None and KEYS[key].default is None
            yield key.split("."), None if is_unset else checked_entries(key, value)
        elif key in LISTS:
            yield key.split("."), LISTS[key](key, value)
        elif key.startswith(REQUIRE):
            yield from checked_bounds(key.removeprefix(REQUIRE), value)
        elif key.startswith(RANDOMIZE):
            if isinstance(value, Mapping):
                yield from checked_leaves(value.items(), f"{key}.")
            else:
                yield key.split("."), checked_draw(key, value)
        elif key.startswith(METRICS):  # the rest is one name, even if it holds dots
            yield ["env", "metrics", key.removeprefix(METRICS)], checked_metric(key, value)
        elif key.startswith(COLUMNS):
            name = checked_value(key, value, str, {})
            yield ["data", "columns", key.removeprefix(COLUMNS)], name
        elif key in KEYS:
            value = (
                named(value) if key in ("env.id", "baseline", "imitate", "data.reward") else value
            )
            yield key.split("."), checked_value(key, value, KEYS[key].type, KEYS[key].metadata)
        elif any(key.startswith(f"{free}.") for free in FREE_FORM):
            check_plain_data(key, value)
            yield key.split("."), value
        else:
            while isinstance(value, Mapping) and value:
                name, value = next(iter(value.items()))
                key += f".{name}"
            hint = did_you_mean(nearest_key(key)) or " docs/config.md lists the keys."
            raise InputError(f"unknown key '{key}'.{hint}")


def nearest_key(key: str) -> str | None:
    """A right name in the wrong section counts as nearer than a misspelling."""
    name = key.rpartition(".")[2]
    moved = [known for known in KEYS if known.rpartition(".")[2] == name]
    return nearest(key, moved) or next(iter(moved), None) or nearest(key, KEYS)
