"""Check the keys whose values have a form of their own: lists, metrics, bounds and draws."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

from ddpg_lightning.config.guard_rules import checked_rules
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.values import checked_value, is_finite, names_code, refusal, shown
from ddpg_lightning.errors import InputError

REDUCTIONS = ("sum", "mean", "max", "min", "last")
BUILT_IN, BUILT_IN_METRICS = "built-in", ("length", "terminated", "movement")
MOVEMENT_OF = "movement."  # and then one action's name
INTERVENTIONS = "interventions"  # built in where there is a guard
MOST_LISTED = 1000
DISTURBANCES: dict[str, tuple[Any, dict[str, float]]] = {
    "delay": (int, {"least": 0, "most": 10_000}),
    "gain": (float, {"least": 0}),
    "noise": (float, {"least": 0}),
}


def is_text(item: Any) -> bool:
    return isinstance(item, str) and bool(item)


def is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and set(map(type, item)) <= {str, int}


def is_range(values: list[Any]) -> bool:
    return len(values) == 2 and all(type(each) in (int, float) for each in values)


def checked_list(key: str, value: Any, is_item: Callable[[Any], bool], form: str) -> list[Any]:
    """A list of such items. A lone one needs no brackets, and null is empty."""
    items = [] if value is None else [value] if is_item(value) else value
    if not (isinstance(items, list) and all(map(is_item, items))):
        raise refusal(key, form, value)
    return items


def checked_files(key: str, value: Any) -> list[str]:
    return checked_list(key, value, is_text, "a file or a list of them, as in [a.csv, b.csv]")


def checked_pairs(key: str, value: Any) -> list[list[str | int]]:
    form = "a list of pairs [measured, wanted], by name or index, as in [[0, 2]]"
    return checked_list(key, value, is_pair, form)


def checked_names(key: str, value: Any) -> list[str | None]:
    names = [] if value is None else value
    if not (isinstance(names, list) and all(each is None or is_text(each) for each in names)):
        raise refusal(key, "a list of texts, as in [level, flow]", value)
    for name, count in collections.Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{key} has {shown(name)} twice")
    return names


def checked_moves(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return checked_value(key, value, list[float], above=0, items=(1, MOST_LISTED))
    return checked_value(key, value, float | None, above=0)


def checked_entries(key: str, value: Any) -> list[dict[str, Any]]:
    """Wrappers or loggers, each as {name, args}. A lone one needs no brackets."""
    entries = []
    for item in value if isinstance(value, list) else [] if value is None else [value]:
        entry = item if isinstance(item, Mapping) else {"name": item}
        name, arguments = named(entry.get("name")), entry.get("args") or {}
        is_named = names_code(name) or (is_text(name) and name.isidentifier())
        if not is_named or not isinstance(arguments, dict) or entry.keys() - {"name", "args"}:
            example = "csv" if key == "logger" else "FlattenObservation"
            form = f"a name, such as {example} or module:Name, or {{name: NAME, args: {{...}}}}"
            raise refusal(f"each of {key}", form, item)
        if name in ("Residual", "ddpg_lightning.envs.residual:Residual"):
            name, arguments = "Residual", {each: named(arg) for each, arg in arguments.items()}
        entries.append({"name": name, "args": arguments})
    return entries


def is_built_in(metric: str) -> bool:
    return metric in BUILT_IN_METRICS or metric.startswith(MOVEMENT_OF)


def checked_metric(key: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        is_ours = is_built_in(name := key.removeprefix("env.metrics.")) or name == INTERVENTIONS
        return checked_value(key, value, str, words=REDUCTIONS + (BUILT_IN,) * is_ours)
    function = named(value.get("function"))
    if value.keys() != {"function", "reduction"} or not names_code(function):
        form = "a reduction, such as sum, or {function: module:name, reduction: sum}"
        raise refusal(key, form, value)
    how = checked_value(f"{key}.reduction", value["reduction"], str, words=REDUCTIONS)
    return {"function": function, "reduction": how}


def checked_bound(name: str, value: Any) -> tuple[list[str], float | None]:
    """The path and the limit of `METRIC.min` or `METRIC.max`. A metric's name may hold dots."""
    metric, _, side = name.rpartition(".")
    if not (metric and side in ("min", "max")):
        raise InputError(
            f"require.{name}: give a metric a min or a max, as in require.{metric or name}.max=0; "
            f"got {shown(value)}"
        )
    return ["require", metric, side], checked_value(f"require.{name}", value, float | None)


def checked_draw(key: str, value: Any) -> Any:
    if not (isinstance(value, list) and value):
        raise InputError(
            f"{key} is a range, as in [8, 12], or a list of choices; got {shown(value)}"
        )
    if is_range(value) and not (all(map(is_finite, value)) and value[0] <= value[1]):
        raise refusal(key, "finite, with its lower end first", value)
    return value


def checked_disturbance(key: str, value: Any) -> Any:
    """Checks an entry of `env.disturb`: a number, a range or a list of choices."""
    _, _, name, *sensor = key.split(".", 3)
    if name not in DISTURBANCES or (sensor and name != "noise"):
        raise InputError(f"unknown key '{key}'. env.disturb holds delay, gain and noise.")
    kind, rules = DISTURBANCES[name]
    if isinstance(value, list):
        return [checked_value(key, each, kind, **rules) for each in checked_draw(key, value)]
    return checked_value(key, None if value == {} else value, kind | None, **rules)


def checked_columns(key: str, value: Any) -> list[str | None]:
    form = "a list of columns' names, as in [level, flow]"
    return checked_names(key, checked_list(key, value, is_text, form))


def checked_limits(key: str, value: Any) -> list[float]:
    is_numbers = isinstance(value, list) and is_range(value) and all(map(is_finite, value))
    if not (is_numbers and value[0] < value[1]):
        raise refusal(key, "its lower and its upper limit, as in [0, 100]", value)
    return list(value)


FORMS: dict[str, Callable[[str, Any], Any]] = {
    "data.files": checked_files,
    **dict.fromkeys(["data.observations", "data.given"], checked_columns),
    **dict.fromkeys(["env.names", "env.action_names"], checked_names),
    "policy.track": checked_pairs,
    "policy.guard": checked_rules,
    "policy.max_move": checked_moves,
    **dict.fromkeys(["env.wrappers", "evaluation.env.wrappers", "logger"], checked_entries),
}
