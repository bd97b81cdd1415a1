"""Check one layer of a config against the schema, and bring its values to their types."""

import collections
import contextlib
import dataclasses
import math
import operator
import re
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ddpg_lightning.config.plugins import PASSED, named
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import LARGE_DATA_REMEDY, MAX_DEPTH, MAX_NODES, parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest

OWN_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
LARGEST_COUNT = 2**53
# The rest of a run's config.yaml takes fewer than this leaves.
LARGEST_ARRAY = MAX_NODES - 300
REDUCTIONS = ("sum", "mean", "max", "last")
BUILT_IN, BUILT_IN_METRICS = "built-in", ("length", "terminated", "movement")
METRICS, REQUIRE, RANDOMIZE = (
    "env.metrics.",
    "require.",
    ("env.randomize.", "evaluation.env.randomize."),
)
MOST_LISTED = 1000
# Keys that list names with their arguments, and a name that each takes.
NAMED_LISTS = {
    "env.wrappers": "FlattenObservation",
    "evaluation.env.wrappers": "FlattenObservation",
    "logger": "csv",
}
BOUNDS = {
    "least": (operator.ge, "at least"),
    "above": (operator.gt, "above"),
    "most": (operator.le, "at most"),
}
TYPE_NAMES = {
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
    str: "text (put a number in quotes)",
    types.NoneType: "null",
}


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
        elif key in KEYS:
            value = named(value) if key in ("env.id", "baseline") else value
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


def checked_entries(key: str, value: Any) -> list[dict[str, Any]]:
    """Each as {name, args}. A lone one needs no list."""
    entries = []
    for item in value if isinstance(value, list) else [] if value is None else [value]:
        entry = item if isinstance(item, Mapping) else {"name": item}
        name, arguments = named(entry.get("name")), entry.get("args") or {}
        is_named = isinstance(name, str) and (name.isidentifier() or names_code(name))
        if not is_named or not isinstance(arguments, dict) or entry.keys() - {"name", "args"}:
            raise InputError(
                f"each of {key} is a name, such as {NAMED_LISTS[key]} or module:Name, or "
                f"{{name: NAME, args: {{key: value}}}}; got {shown(item)}"
            )
        if name == "ddpg_lightning.envs.residual:Residual":
            name = "Residual"
        if name == "Residual":
            arguments = {each: named(argument) for each, argument in arguments.items()}
        check_plain_data(key, arguments)
        entries.append({"name": name, "args": arguments})
    return entries


def checked_metric(key: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        is_ours = key.removeprefix(METRICS) in BUILT_IN_METRICS
        return checked_value(key, value, str, {"words": REDUCTIONS + (BUILT_IN,) * is_ours})
    function = named(value.get("function"))
    if value.keys() != {"function", "reduction"} or not names_code(str(function)):
        raise InputError(
            f"{key} is a reduction, such as sum, or {{function: module:name, reduction: sum}}; "
            f"got {shown(value)}"
        )
    how = checked_value(f"{key}.reduction", value["reduction"], str, {"words": REDUCTIONS})
    return {"function": function, "reduction": how}


def checked_bounds(name: str, value: Any) -> Iterator[tuple[list[str], Any]]:
    """A metric's name may hold dots, and its bounds may be dotted or nested."""
    metric, _, side = name.rpartition(".")
    if isinstance(value, Mapping) and value:
        for part, item in value.items():
            yield from checked_bounds(f"{name}.{part}", item)
    elif metric and side in ("min", "max"):
        yield ["require", metric, side], checked_value(REQUIRE + name, value, float | None, {})
    else:
        raise InputError(
            f"require.{name}: give a metric a min or a max, as in require.{metric or name}.max=0; "
            f"got {shown(value)}"
        )


def checked_draw(key: str, value: Any) -> Any:
    check_plain_data(key, value)
    if not (isinstance(value, list) and value):
        raise InputError(
            f"{key} is a range, as in [8, 12], or a list of choices; got {shown(value)}"
        )
    if is_range(value) and not (all(map(is_finite, value)) and value[0] <= value[1]):
        raise InputError(f"{key} must be finite, with its lower end first; got {shown(value)}")
    return value


def is_range(values: list[Any]) -> bool:
    return len(values) == 2 and all(type(each) in (int, float) for each in values)


def checked_names(key: str, value: Any) -> list[str | None]:
    names = [] if value is None else value
    if not (
        isinstance(names, list)
        and all(each is None or (isinstance(each, str) and each) for each in names)
    ):
        raise InputError(f"{key} is a list of texts, as in [level, flow]; got {shown(value)}")
    check_plain_data(key, names)
    for name, count in collections.Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{key} has {shown(name)} twice")
    return names


def checked_pairs(key: str, value: Any) -> list[list[str | int]]:
    """A lone one needs no list."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, list) and len(item) == 2 and set(map(type, item)) <= {str, int}

    pairs = [] if value is None else [value] if is_pair(value) else value
    if not (isinstance(pairs, list) and all(map(is_pair, pairs)) and len(pairs) <= MOST_LISTED):
        raise InputError(
            f"{key} is a list of up to {MOST_LISTED:,} pairs [measured, wanted], by name or "
            f"index, as in [[0, 2]]; got {shown(value)}"
        )
    return pairs


def checked_moves(key: str, value: Any) -> Any:
    annotation = list[float] if isinstance(value, list) else float | None
    return checked_value(key, value, annotation, {"above": 0, "items": (1, MOST_LISTED)})


LISTS = {
    "env.names": checked_names,
    "policy.track": checked_pairs,
    "policy.max_move": checked_moves,
}


def names_code(name: str) -> bool:
    return name.startswith(PASSED) or OWN_NAME.fullmatch(name) is not None


def nearest_key(key: str) -> str | None:
    """A right name in the wrong section counts as nearer than a misspelling."""
    name = key.rpartition(".")[2]
    moved = [known for known in KEYS if known.rpartition(".")[2] == name]
    return nearest(key, moved) or next(iter(moved), None) or nearest(key, KEYS)


def checked_value(key: str, value: Any, annotation: Any, rules: Mapping[str, Any]) -> Any:
    kinds = (
        typing.get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
    )
    if typing.get_origin(kinds[0]) is list and not (value is None and types.NoneType in kinds):
        fewest, most = rules["items"]
        if not isinstance(value, list) or not fewest <= len(value) <= most:
            raise InputError(
                f"{key} must be a list in brackets, of {fewest} to {most} numbers; "
                f"got {shown(value)}"
            )
        (item_type,) = typing.get_args(kinds[0])
        return [checked_value(key, item, item_type, rules) for item in value]

    words = rules.get("words")
    if isinstance(value, str):
        if str in kinds and (words is None or value in words):
            return value
        if rules.get("own") and OWN_NAME.fullmatch(value):
            return value
        with contextlib.suppress(InputError):
            value = parse_yaml(value, key) if value.strip() else value  # a number in quotes
    if (value is None or isinstance(value, bool)) and type(value) in kinds:
        return value
    if type(value) in (int, float) and is_finite(value):
        if float in kinds:
            return within_bounds(key, float(value), rules)
        if int in kinds and value == int(value):
            return within_bounds(key, int(value), {"most": LARGEST_COUNT, **rules})

    allowed = [TYPE_NAMES[kind] for kind in kinds if not (kind is str and words)]
    allowed += [f"'{word}'" for word in words or ()] + ["module:Name"] * rules.get("own", False)
    hint = did_you_mean(nearest(value, words)) if words and isinstance(value, str) else ""
    raise InputError(f"{key} must be {' or '.join(allowed)}; got {shown(value)}.{hint}")


def is_finite(number: float) -> bool:
    return abs(number) < 1e308  # unlike math.isfinite, this takes integers of any size


def within_bounds(key: str, number: float, rules: Mapping[str, Any]) -> float:
    for rule, (holds, phrase) in BOUNDS.items():
        if rule in rules and not holds(number, rules[rule]):
            raise InputError(f"{key} must be {phrase} {rules[rule]:,}; got {shown(number)}")
    return number


def count_values(value: Any) -> int:
    return 1 + sum(map(count_values, value)) if isinstance(value, list) else 1


def check_plain_data(key: str, value: Any) -> None:
    if count_values(value) > LARGEST_ARRAY:
        raise InputError(f"{key} has more than {LARGEST_ARRAY:,} values. {LARGE_DATA_REMEDY}")
    if isinstance(value, dict):
        for name, item in value.items():
            check_plain_data(f"{key}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            check_plain_data(key, item)
    elif isinstance(value, float) and math.isnan(value):
        raise InputError(f"{key} must not be NaN")
    elif not isinstance(value, str | int | float | None):
        raise InputError(f"{key} must be text, a number, a list or a mapping; got {shown(value)}")


def shown(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
