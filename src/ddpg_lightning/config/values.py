"""Check one value against its type and its range."""

import contextlib
import math
import operator
import re
import types
import typing
from collections.abc import Mapping
from typing import Any

from ddpg_lightning.config.plugins import PASSED
from ddpg_lightning.config.yaml_text import LARGE_DATA_REMEDY, MAX_NODES, parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest

OWN_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
LARGEST_COUNT = 2**53
# The rest of a run's config.yaml takes fewer than this leaves.
LARGEST_ARRAY = MAX_NODES - 300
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
        if rules.get("own") and (OWN_NAME.fullmatch(value) or value.startswith(PASSED)):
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

    allowed = [TYPE_NAMES[kind] for kind in kinds if not (kind is str and words is not None)]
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
