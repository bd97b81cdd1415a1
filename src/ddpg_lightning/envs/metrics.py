"""The user's own figures: keys of `info`, each reduced over an episode."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest

Figures = dict[str, float | None]
"""None where an episode gave no value."""

REDUCERS: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "max": max,
    "last": lambda values: values[-1],
}


class MetricLog:
    """A step whose `info` lacks a key, or holds None or NaN under it, is left out."""

    def __init__(self, reductions: Mapping[str, str]) -> None:
        self.reductions = reductions
        self.keys_seen: set[Any] = set()  # in all episodes
        self.clear()

    def clear(self) -> None:
        self.values: dict[str, list[float]] = {name: [] for name in self.reductions}

    def add(self, info: Any) -> None:
        """Raises ValueError for a value that is not one finite number."""
        if not isinstance(info, Mapping):
            raise ValueError(f"info is not a dict but {info!r:.60}")
        self.keys_seen.update(info)
        self.latest = {name: number_in(info, name) for name in self.values}
        for name, number in self.latest.items():
            if number is not None:
                self.values[name].append(number)

    def reduced(self) -> Figures:
        return {
            name: REDUCERS[how](self.values[name]) if self.values[name] or how == "sum" else None
            for name, how in self.reductions.items()
        }


def number_in(info: Mapping[str, Any], name: str) -> float | None:
    if (value := info.get(name)) is None:
        return None
    try:
        number = float(np.asarray(value).item())
    except (TypeError, ValueError):
        number = math.inf
    if math.isinf(number):
        raise ValueError(f"info[{name!r}] is not one finite number but {value!r:.60}")
    return None if math.isnan(number) else number


def refuse_unseen(names: Iterable[str], log: MetricLog) -> None:
    seen = sorted(map(str, log.keys_seen))
    for name in names:
        if name not in seen:
            hint = did_you_mean(nearest(name, seen)) or f" It had {', '.join(seen) or 'none'}."
            raise InputError(
                f"env.metrics: no step's info had the key '{name}'.{hint} For a rare event, give "
                "0 where it does not happen."
            )


def mean_figures(episodes: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for each in episodes for name in each)
    return {name: mean_of_given(each.get(name) for each in episodes) for name in names}


def mean_of_given(values: Iterable[float | None]) -> float | None:
    given = [value for value in values if value is not None]
    return statistics.fmean(given) if given else None
