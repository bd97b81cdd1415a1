"""Check one layer of a config against the schema, and bring its values to their types."""

import dataclasses
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ddpg_lightning.config.forms import (
    FORMS,
    checked_bound,
    checked_disturbance,
    checked_draw,
    checked_limits,
    checked_metric,
)
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.values import check_plain_data, checked_value, shown
from ddpg_lightning.config.yaml_text import MAX_DEPTH, TOO_DEEP
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest

CODE_KEYS = ("env.id", "baseline", "imitate", "data.reward")  # Python may pass a callable
DRAWS = ("env.randomize.", "evaluation.env.randomize.")


def schema_keys(section: Any = Config, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field]]:
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from schema_keys(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


KEYS = dict(schema_keys())
FREE_FORM = [name for name, field in KEYS.items() if typing.get_origin(field.type) is dict]
UNDER_FREE_FORM = tuple(f"{name}." for name in FREE_FORM)
SECTIONS = {name.rsplit(".", cut)[0] for name in KEYS for cut in (1, 2)} - KEYS.keys()


def checked_layer(entries: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Nests (key, value) pairs, whose keys may be dotted, and refuses any mistake in them."""
    layer: dict[str, Any] = {}
    for key, given in leaves(entries):
        (*path, last), value = checked_leaf(key, given)
        check_plain_data(key, value)
        section = layer
        for name in path:
            section = section.setdefault(name, {}) if isinstance(section, dict) else section
        if not isinstance(section, dict) or last in section:
            raise InputError(f"duplicate key '{key}'")
        section[last] = value
    return layer


def leaves(entries: Iterable[tuple[Any, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its dotted key. An argument or a metric that is a mapping stays whole."""
    for name, value in entries:
        key, is_mapping = f"{prefix}{name}", isinstance(value, Mapping)
        if key.count(".") >= MAX_DEPTH:
            raise InputError(f"{key[:60]}… {TOO_DEEP}")
        is_whole = key in KEYS or key.startswith(UNDER_FREE_FORM)
        holds_keys = not is_whole or key in FREE_FORM or key.startswith((*DRAWS, "require."))
        holds_keys |= key.startswith("env.disturb.")
        if key == "data" and not is_mapping:
            yield "data.files", value
        elif is_mapping and holds_keys and (value or key.startswith(DRAWS)):
            yield from leaves(value.items(), f"{key}.")
        elif key not in SECTIONS or value not in (None, {}):
            yield key, value


def checked_leaf(key: str, value: Any) -> tuple[list[str], Any]:
    """The key's path, and its value in its type."""
    path = key.split(".")
    if key in FREE_FORM and value in (None, {}):
        return path, {}
    if key in SECTIONS or key in FREE_FORM:
        example = next((known for known in KEYS if known.startswith(f"{key}.")), f"{key}.NAME")
        raise InputError(f"{key} holds keys, such as {example}; got {shown(value)}")
    if key in FORMS:
        is_unset = value is None and KEYS[key].default is None
        return path, None if is_unset else FORMS[key](key, value)
    if key in KEYS:
        value = named(value) if key in CODE_KEYS else value
        return path, checked_value(key, value, KEYS[key].type, **KEYS[key].metadata)
    if key.startswith("require."):
        return checked_bound(key.removeprefix("require."), value)
    if key.startswith("env.metrics."):  # the rest is one name, even if it holds dots
        return key.split(".", 2), checked_metric(key, value)
    if key.startswith("env.disturb."):  # a sensor's name may hold dots
        return key.split(".", 3), checked_disturbance(key, value)
    if key.startswith("data.actions."):
        return key.split(".", 2), checked_limits(key, value)
    if key.startswith("data.columns."):
        return key.split(".", 2), checked_value(key, value, str)
    if key.startswith(UNDER_FREE_FORM):
        return path, checked_draw(key, value) if key.startswith(DRAWS) else value
    hint = did_you_mean(nearest_key(key)) or " docs/config.md lists the keys."
    raise InputError(f"unknown key '{key}'.{hint}")


def nearest_key(key: str) -> str | None:
    """Returns the key that was likely meant, preferring the same name in another section."""
    name = key.rpartition(".")[2]
    moved = [known for known in KEYS if known.rpartition(".")[2] == name]
    return nearest(key, moved) or next(iter(moved), None) or nearest(key, KEYS)
