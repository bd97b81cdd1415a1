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


def checked_value(key: str, value: Any, annotation: Any, **rules: Any) -> Any:
    """Returns `value` as the annotated type, or refuses it. `rules` are those of `schema.key`."""
    is_union = isinstance(annotation, types.UnionType)
    kinds, words = typing.get_args(annotation) if is_union else (annotation,), rules.get("words")
    if isinstance(value, str):
        if str in kinds and (words is None or value in words):
            return value
        if rules.get("own") and names_code(value):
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
    if "items" in rules:
        (item_type,), (fewest, most) = typing.get_args(kinds[0]), rules.pop("items")
        if isinstance(value, list) and fewest <= len(value) <= most:
            return [checked_value(key, item, item_type, **rules) for item in value]
        raise refusal(key, f"a list in brackets, of {fewest} to {most} numbers", value)

    allowed = [TYPE_NAMES[kind] for kind in kinds if kind is not str or words is None]
    allowed += [f"'{word}'" for word in words or ()] + ["module:Name"] * rules.get("own", False)
    hint = did_you_mean(nearest(value, words)) if words and isinstance(value, str) else ""
    raise refusal(key, " or ".join(allowed), value, hint)


def refusal(key: str, expected: str, value: Any, hint: str = "") -> InputError:
    return InputError(f"{key} must be {expected}; got {shown(value)}.{hint}")


def names_code(name: Any) -> bool:
    """Whether it is `module:Name`, or stands for code that was passed from Python."""
    return isinstance(name, str) and (name.startswith(PASSED) or bool(OWN_NAME.fullmatch(name)))


def is_finite(number: float) -> bool:
    return abs(number) < 1e308  # unlike math.isfinite, this takes integers of any size


def within_bounds(key: str, number: float, rules: Mapping[str, Any]) -> float:
    for rule, (holds, phrase) in BOUNDS.items():
        if rule in rules and not holds(number, rules[rule]):
            raise refusal(key, f"{phrase} {rules[rule]:,}", number)
    return number


def check_plain_data(key: str, value: Any) -> None:
    """Refuses what a saved config could not hold."""
    if isinstance(value, dict):
        for name, item in value.items():
            check_plain_data(f"{key}.{name}", item)
    elif isinstance(value, list):
        if count_values(value) > LARGEST_ARRAY:
            raise InputError(f"{key} has more than {LARGEST_ARRAY:,} values. {LARGE_DATA_REMEDY}")
        for item in value:
            check_plain_data(key, item)
    elif isinstance(value, float) and math.isnan(value):
        raise InputError(f"{key} must not be NaN")
    elif not isinstance(value, str | int | float | None):
        raise refusal(key, "text, a number, a list or a mapping", value)


def count_values(value: Any) -> int:
    return 1 + sum(map(count_values, value)) if isinstance(value, list) else 1


def shown(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:60] + "…"
