"""Searches seeds, and the ranges of `env.randomize` and `env.disturb`, for the worst episodes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.audit.conditions import Condition, Key, randomized
from ddpg_lightning.audit.playing import AGENT, AuditBudget, Case, PlayedCase
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.config.forms import is_range
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.disturbing import Disturbance, drawn_disturbance
from ddpg_lightning.envs.randomizing import OPTIONS, drawn
from ddpg_lightning.evaluation.score import Score

ROUND, PARENTS, MOST = 16, 3, 480  # episodes
STEP = 0.3  # of a range's width: the standard deviation of a mutation
DISTURB = "disturb"


class Found(NamedTuple):
    case: Case
    score: Score  # of that one episode

    def value(self, bound: Bound | None) -> float | None:
        """The bound's metric, or the return."""
        return self.score.values(bound.metric)[0] if bound else self.score.mean


def worst_first(found: Sequence[Found], bound: Bound | None) -> list[Found]:
    """Sorts by the bound's slack, and then by the return. Those with no value come last."""

    def rank(each: Found) -> tuple[float, float]:
        value = each.value(bound)
        return math.inf if value is None else bound.slack(value) if bound else 0, each.score.mean

    return sorted((each for each in found if each.score.returns), key=rank)


class Space:
    """All that an episode's seed draws by the config. A point has a value for each key."""

    def __init__(self, env: EnvConfig) -> None:
        self.env, self.ranges = env, randomized(env.randomize)
        self.ranges |= {
            key: each for key, each in flattened(env.disturb).items() if isinstance(each, list)
        }

    def point_of(self, case: Case) -> dict[Key, Any]:
        values, disturbance = dict(case.condition.values), case.condition.disturbance
        if not values:
            arguments, options = drawn(self.env.randomize, case.seed)
            tree = {"kwargs": arguments, OPTIONS: options}
            for key in randomized(self.env.randomize):
                values[key] = tree
                for name in key:
                    values[key] = values[key][name]
        disturbance = disturbance or drawn_disturbance(self.env.disturb, case.seed)
        return values | flattened(disturbance._asdict())

    def condition_of(self, point: dict[Key, Any]) -> Condition:
        values = {key: value for key, value in point.items() if key[0] != DISTURB}
        if not any(key[0] == DISTURB for key in self.ranges):
            return Condition(values)
        fields = {key[1]: value for key, value in point.items() if key[:-1] == (DISTURB,)}
        sensors = {key[2]: value for key, value in point.items() if key[:-1] == (DISTURB, "noise")}
        return Condition(values, Disturbance(noise=sensors)._replace(**fields))

    def mutated(self, parent: Case, seeds: Iterator[int], rng: np.random.Generator) -> Case:
        """Some of its values are moved, or its seed is new, or both."""
        point, keys = self.point_of(parent), list(self.ranges)
        moved = [key for key in keys if rng.random() < max(0.5, 1 / len(keys))]
        for key in moved:
            point[key] = self.moved(key, point[key], rng)
        is_same = point == self.point_of(parent)
        seed = next(seeds) if is_same or rng.random() < 0.3 else parent.seed
        return Case(AGENT, seed, self.condition_of(point))

    def moved(self, key: Key, value: Any, rng: np.random.Generator) -> Any:
        if not is_range(options := self.ranges[key]):
            return options[rng.integers(len(options))]
        low, high = options
        # The worst case often lies at an end.
        value += (high - low) * rng.normal(0, STEP if rng.random() < 0.7 else 10)
        if key == (DISTURB, "delay"):
            return min(max(round(value), low), high)
        digits = 3 - math.floor(math.log10(high - low or 1))
        return float(min(max(round(value, digits), low), high))


def flattened(disturb: dict[str, Any]) -> dict[Key, Any]:
    flat: dict[Key, Any] = {}
    for name, each in disturb.items():
        if isinstance(each, dict):
            flat |= {(DISTURB, name, sensor): value for sensor, value in each.items()}
        else:
            flat[DISTURB, name] = each
    return flat


def search(
    budget: AuditBudget, space: Space, bounds: Sequence[Bound], usual: Sequence[PlayedCase]
) -> list[Found]:
    """An evolution strategy: it varies the worst episodes so far, for each bound and the return.

    Gives the usual episodes, and then its own.
    """
    found = [Found(Case(AGENT, seed), each.score) for seed, each in enumerate(usual)]
    rng, seeds, targets = np.random.default_rng(0), itertools.count(len(usual)), [*bounds, None]
    turns = itertools.cycle(range(len(targets)))
    # Half of what is affordable at a time, since the worst episodes may be the longest.
    while count := min(ROUND, budget.affords() // 2, MOST + len(usual) - len(found)):
        parents = [worst_first(found, target)[:PARENTS] for target in targets]
        chosen = [parents[turn] for turn in itertools.islice(turns, count)]
        cases = [space.mutated(each[rng.integers(len(each))].case, seeds, rng) for each in chosen]
        played = zip(cases, budget.play(cases), strict=True)
        found += [Found(case, each.score) for case, each in played]
    return found
