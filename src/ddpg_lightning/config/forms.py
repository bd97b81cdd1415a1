"""Check the keys whose values have a form of their own: wrappers, metrics, bounds and draws."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from ddpg_lightning.config.plugins import PASSED, named
from ddpg_lightning.config.values import (
    OWN_NAME,
    check_plain_data,
    checked_value,
    is_finite,
    shown,
)
from ddpg_lightning.errors import InputError

REDUCTIONS = ("sum", "mean", "max", "min", "last")
BUILT_IN, BUILT_IN_METRICS = "built-in", ("length", "terminated", "movement")
METRICS, REQUIRE, RANDOMIZE = (
    "env.metrics.",
    "require.",
    ("env.randomize.", "evaluation.env.randomize."),
)
COLUMNS = "data.columns."
MOST_LISTED = 1000
# Keys that list names with their arguments, and a name that each takes.
NAMED_LISTS = {
    "env.wrappers": "FlattenObservation",
    "evaluation.env.wrappers": "FlattenObservation",
    "logger": "csv",
}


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


def checked_files(key: str, value: Any) -> list[str]:
    """A lone one needs no list."""
    files = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) and each for each in files):
        raise InputError(
            f"{key} is a file or a list of them, as in [a.csv, b.csv]; got {shown(value)}"
        )
    check_plain_data(key, files)
    return files


LISTS = {
    "data.files": checked_files,
    "env.names": checked_names,
    "policy.track": checked_pairs,
    "policy.max_move": checked_moves,
}


def names_code(name: str) -> bool:
    return name.startswith(PASSED) or OWN_NAME.fullmatch(name) is not None
