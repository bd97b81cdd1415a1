"""How long and how often things are measured."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple


class Effort(NamedTuple):
    seconds: float  # of one timed stretch of training
    rounds: int
    lander_minutes: float


FULL = Effort(seconds=1.5, rounds=3, lander_minutes=0.75)
QUICK = Effort(seconds=0.3, rounds=1, lander_minutes=0.05)


def interleaved(measures: Mapping[Hashable, Callable[[], float]], rounds: int) -> dict:
    """Each measure's results. They take turns, so a slow spell of the machine falls on them all."""
    results = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            results[name].append(measure())
    return results
