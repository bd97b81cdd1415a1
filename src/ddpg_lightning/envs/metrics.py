"""An episode's figures: keys of `info`, functions of the user's, and those that are built in."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.bounds import SUCCESS, SUCCESS_KEYS, Bound
from ddpg_lightning.config.forms import BUILT_IN, INTERVENTIONS, MOVEMENT_OF
from ddpg_lightning.config.plugins import find_callable
from ddpg_lightning.envs.controllers import takes
from ddpg_lightning.envs.spaces.observations import leaves, part_at
from ddpg_lightning.errors import InputError, UserCodeError
from ddpg_lightning.text import did_you_mean, nearest

Figures = dict[str, float | None]
"""None where an episode gave no value."""

REDUCERS: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "max": max,
    "min": min,
    "last": lambda values: values[-1],
}


DEEPEST_KEY = 4
MOST_UNNAMED_ACTIONS = 8  # whose movement is reported one by one
BUILT_IN_REDUCTIONS = {
    "length": "sum",
    "terminated": "sum",
    "movement": "mean",
    INTERVENTIONS: "sum",
}


class MeasuredStep(NamedTuple):
    """What metrics read of a step, as the environment has it inside any `env.wrappers`."""

    observation: Any
    action: Any
    info: Any
    terminated: bool
    is_intervention: bool = False


def reduction_of(name: str, setting: Any) -> str:
    if setting == BUILT_IN:
        return BUILT_IN_REDUCTIONS[name.partition(".")[0]]
    return str(setting if isinstance(setting, str) else setting["reduction"])


def with_reductions(bounds: Iterable[Bound], metrics: Mapping[str, Any]) -> list[Bound]:
    """The bounds, each knowing whether it applies to every episode."""
    return [each.reduced_by(reduction_of(each.metric, metrics[each.metric])) for each in bounds]


def functions_of(metrics: Mapping[str, Any]) -> dict[str, str]:
    return {name: each["function"] for name, each in metrics.items() if isinstance(each, dict)}


class MetricLog:
    """Collects an episode's metrics. A step at which one is missing, None or NaN is left out.

    The success flag is the exception: where it is missing, the episode has failed.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        unasked: Mapping[str, str] | None = None,
        actions: Sequence[str] = (),
    ) -> None:
        """`unasked` are keys of `info` that are passed over where they are not a number.

        `actions` are the names of the action's components, each of which has its own movement.
        """
        self.movements = [MOVEMENT_OF + name for name in actions]
        self.unasked = (unasked or {}).keys() - settings.keys()
        settings = {
            **settings,
            **{name: how for name, how in (unasked or {}).items() if name in self.unasked},
        }
        is_few = len(actions) <= MOST_UNNAMED_ACTIONS or "action[0]" not in actions
        if settings.get("movement") == BUILT_IN and len(actions) > 1 and is_few:
            settings |= {name: BUILT_IN for name in self.movements if name not in settings}
        self.reductions = {name: reduction_of(name, each) for name, each in settings.items()}
        self.built_in = {name for name, each in settings.items() if each == BUILT_IN}
        self.functions = {
            name: find_function(name, each) for name, each in functions_of(settings).items()
        }
        self.keys = settings.keys() - self.built_in - self.functions.keys()
        self.flags = self.keys.intersection(SUCCESS_KEYS)
        moving = [name for name in self.built_in if name.startswith("movement")]
        for name in set(moving) - {"movement", *self.movements} if actions else ():
            raise InputError(
                f"there is no metric '{name}', since the actions are {', '.join(actions):.200}. "
                "env.action_names gives names."
            )
        self.reads_actions = bool(self.functions or moving)
        self.keys_seen: set[str] = set()  # in all episodes
        self.clear()

    def clear(self) -> None:
        self.values: dict[str, list[float]] = {name: [] for name in self.reductions}
        self.last_action: list[np.ndarray] | None = None
        self.taken = dict.fromkeys(self.values, 0)

    def add(self, step: MeasuredStep, action_space: spaces.Space) -> None:
        """Raises ValueError for a value that is not one finite number."""
        given: dict[str, Any] = {}
        if self.keys:
            if not isinstance(step.info, Mapping):
                raise ValueError(f"info is not a dict but {step.info!r:.60}")
            given = with_success(flat_keys(step.info))
            self.keys_seen.update(given)
        if self.built_in:
            ours: Figures = {"length": 1, "terminated": step.terminated}
            ours[INTERVENTIONS] = step.is_intervention
            ours |= self.moves(step.action, action_space) if self.reads_actions else {}
            given |= {name: ours.get(name) for name in self.built_in}
        for name, function in self.functions.items():
            try:
                given[name] = function(step.observation, step.action, step.info)
            except Exception as error:
                raise UserCodeError(
                    f"env.metrics: the function of {name} raised {error!r}"
                ) from error
        self.latest = {name: self.number_in(given, name) for name in self.values}
        for name, number in self.latest.items():
            if number is None and name in self.flags and self.reductions[name] == "last":
                # An environment with goals need not have a flag at all.
                number = 0.0 if self.values[name] or name not in self.unasked else None
            if number is not None:
                self.values[name].append(number)

    def moves(self, action: Any, space: spaces.Space) -> Figures:
        """Each component's change in a Box, or else whether it changed; and their mean."""
        parts = [(np.ravel(part_at(path, action)), leaf) for path, leaf in leaves(space, ())]
        before, self.last_action = self.last_action, [part.copy() for part, _ in parts]
        if before is None or list(map(len, before)) != list(map(len, self.last_action)):
            return {}
        changes = [
            np.abs(now.astype(float) - last) if isinstance(leaf, spaces.Box) else now != last
            for (now, leaf), last in zip(parts, before, strict=True)
        ]
        moves = np.concatenate(changes)
        return dict(zip(self.movements, moves, strict=False)) | {"movement": float(moves.mean())}

    def number_in(self, given: Mapping[str, Any], name: str) -> float | None:
        if (value := given.get(name)) is None:
            return None
        try:
            number = float(np.asarray(value).item())
        except (TypeError, ValueError):
            number = math.inf
        if math.isinf(number) and name in self.unasked:
            return None
        if math.isinf(number):
            source = f"info[{name!r}]" if name in self.keys else f"metric {name!r}"
            raise ValueError(f"{source} is not one finite number but {value!r:.60}")
        return None if math.isnan(number) else number

    def take_recent(self, names: Sequence[str]) -> list[float]:
        """Returns each metric reduced over the steps since the last call, or NaN."""
        figures = []
        for name in names:
            recent = self.values[name][self.taken[name] :]
            figures.append(REDUCERS[self.reductions[name]](recent) if recent else math.nan)
        self.taken = {name: len(values) for name, values in self.values.items()}
        return figures

    def reduced(self) -> Figures:
        """Each metric over the episode. A sum of nothing is 0."""
        figures: Figures = {}
        missing = self.missing()
        for name, how in self.reductions.items():
            has_figure = how == "sum" or name not in missing
            figures[name] = REDUCERS[how](self.values[name] or [0.0]) if has_figure else None
        return figures

    def missing(self) -> list[str]:
        """The metrics to which no step of this episode gave a value."""
        zero_by_default = self.built_in | (self.flags - self.unasked)
        return [name for name, each in self.values.items() if not (each or name in zero_by_default)]


def find_function(metric: str, name: str) -> Callable[..., Any]:
    function = find_callable(name, key := f"env.metrics.{metric}")
    if not takes(function, None, None, None):
        raise InputError(f"{key}: {name} must take (observation, action, info)")
    return function


def flat_keys(info: Mapping[Any, Any], depth: int = DEEPEST_KEY) -> dict[str, Any]:
    """Nested keys are joined by dots. A key that holds a dot itself comes first."""
    nested = {
        f"{key}.{inner}": item
        for key, value in info.items()
        if depth and isinstance(value, Mapping)
        for inner, item in flat_keys(value, depth - 1).items()
    }
    return nested | {str(key): value for key, value in info.items()}


def with_success(info: Mapping[Any, Any]) -> dict[Any, Any]:
    """`info` with its success flag, if it has one, under both spellings."""
    flags = [info[key] for key in SUCCESS_KEYS if key in info]
    return {**dict.fromkeys(SUCCESS_KEYS, flags[0]), **info} if flags else {**info}


def succeeded(info: Any) -> bool:
    """Whether a step's `info` reports success. A flag that is missing, None or NaN does not."""
    flag = with_success(info).get(SUCCESS) if isinstance(info, Mapping) else None
    try:
        return float(np.asarray(flag).item()) > 0
    except (TypeError, ValueError):
        return False


def refuse_unseen(names: Iterable[str], log: MetricLog) -> None:
    seen = sorted(log.keys_seen)
    for name in names:
        if name in log.keys - log.flags and name not in seen:
            hint = (
                did_you_mean(nearest(name, [*seen, *BUILT_IN_REDUCTIONS]))
                or f" It had {', '.join(seen) or 'none'}."
            )
            raise InputError(
                f"env.metrics: no step's info had the key '{name}'.{hint} For a rare event, give "
                "0 where it does not happen."
            )


def mean_figures(episodes: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for each in episodes for name in each)
    return {name: mean_of_given(values_of(name, episodes)) for name in names}


def values_of(name: str, episodes: Sequence[Figures]) -> list[float | None]:
    """Returns a metric for each episode. If any has a success flag, those without count as 0."""
    values = [each.get(name) for each in episodes]
    if name in SUCCESS_KEYS and any(value is not None for value in values):
        return [value or 0.0 for value in values]
    return values


def mean_of_given(values: Iterable[float | None]) -> float | None:
    given = [value for value in values if value is not None]
    return statistics.fmean(given) if given else None
