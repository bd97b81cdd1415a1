"""Map the agent's vectors in [−1, 1] to an environment's actions."""

import contextlib
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.observations import (
    component_labels,
    label_of,
    leaves,
    name_of,
    option_counts,
    refuse_unsaveable_keys,
)
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import count_of, distinct_names

# Keeps every action's chance above zero, and the roulette defined when all numbers are −1.
ROULETTE_OFFSET = 1.00001
# Simulators write "no bound" as their type's largest value, or as MuJoCo's mjMAXVAL.
UNBOUNDED_FLOAT = 1e10
UNBOUNDED_INTEGER = 2**31 - 1


class Part(NamedTuple):
    """One leaf of an action."""

    path: tuple
    adapter: "ActionAdapter"
    columns: slice  # of the vector
    components: slice  # of the action's `flat_numbers`


class ActionAdapter(ABC):
    space: Any
    size: int
    is_continuous = False

    @abstractmethod
    def best(self, vector: np.ndarray) -> Any:
        """The action that a vector stands for: inside the space, and in its dtype."""

    @abstractmethod
    def vectors_of(self, actions: np.ndarray) -> np.ndarray:
        """The plainest vectors that stand for actions: [N, components] → [N, size]."""

    @abstractmethod
    def limits(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Each component's lowest and highest value, and whether they are whole numbers."""

    @property
    def parts(self) -> list[Part]:
        return [Part((), self, slice(0, self.size), slice(0, math.prod(self.space.shape)))]

    @property
    def dtype(self) -> np.dtype:
        """Returns a dtype that can hold every component."""
        return np.dtype(self.space.dtype)

    def dtypes(self) -> list[np.dtype]:
        """Returns each component's dtype."""
        leaves = (part.adapter.space for part in self.parts)
        return [leaf.dtype for leaf in leaves for _ in range(math.prod(leaf.shape))]

    def from_numbers(self, numbers: np.ndarray) -> Any:
        """The action that has these components, or a batch as a vector environment takes it."""
        typed = numbers.astype(self.space.dtype).reshape((*numbers.shape[:-1], *self.space.shape))
        return typed if self.is_continuous else typed[()]  # a Discrete action is a scalar

    def copied(self, action: Any) -> Any:
        return action.copy()

    def equivalent(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Replaces each vector by a uniform draw among those that stand for the same action."""
        return vectors

    def labels(self, names: Sequence[str | None] = ()) -> list[str]:
        """Each component's name. `names` is `env.action_names`."""
        labels = action_labels(self.space, names)
        if names and len(names) != len(labels):
            raise InputError(
                f"env.action_names has {count_of(len(names), 'name')}, but the action has "
                f"{count_of(len(labels), 'component')}. Write null for one with no name."
            )
        return labels

    def vector_of(self, action: Any) -> np.ndarray:
        return self.vectors_of(np.reshape(action, (1, -1)))[0]

    def conformed(self, action: Any) -> Any:
        """Somebody else's action in the space's shape and dtype, or ValueError."""
        numbers = self.numbers_of(action)
        conformed = numbers.astype(self.space.dtype)[()]
        if (conformed != numbers).any() or not self.space.contains(conformed):
            raise ValueError(f"{action!r:.60}, which is outside {self.space}")
        return conformed

    def numbers_of(self, action: Any) -> np.ndarray:
        with contextlib.suppress(TypeError, ValueError):
            numbers = np.array(action, np.float64).reshape(self.space.shape)
            if np.isfinite(numbers).all():
                return numbers
        raise ValueError(f"{action!r:.60}, where finite numbers of shape {self.space.shape} belong")

    def roulette(self, vector: np.ndarray, rng: np.random.Generator) -> Any:
        """The article's training rule for discrete actions. A Box has nothing to draw."""
        return self.best(vector)


class BoxActions(ActionAdapter):
    is_continuous = True

    def __init__(self, space: spaces.Box, is_stored: bool = False) -> None:
        self.space = space
        self.size = space.low.size
        self.low = space.low.astype(np.float64).ravel()
        self.high = space.high.astype(np.float64).ravel()
        self.is_integer = not np.issubdtype(space.dtype, np.floating)
        largest = max(np.abs(self.low).max(), np.abs(self.high).max())
        if not is_stored and largest >= (UNBOUNDED_INTEGER if self.is_integer else UNBOUNDED_FLOAT):
            raise InputError(
                f"the action space is unbounded: {space}. Give each action its real limits, "
                "as in gymnasium.spaces.Box(low=-2, high=2, shape=...), there or in a wrapper."
            )
        # Each integer gets an equal stretch of [−1, 1], the two ends included.
        self.half_range = (self.high - self.low + self.is_integer) / 2
        self.middle = self.low + self.half_range

    def best(self, vector: np.ndarray) -> np.ndarray:
        action = vector * self.half_range + self.middle
        if self.is_integer:
            action = np.floor(action)
        action = np.minimum(np.maximum(action, self.low), self.high)
        return action.astype(self.space.dtype).reshape(self.space.shape)

    def vectors_of(self, actions: np.ndarray) -> np.ndarray:
        centre, unit = self.scaling()
        return (actions - centre) / unit

    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """The action whose vector is 0, and the change of it that adds 1."""
        return self.middle - self.is_integer / 2, np.where(self.half_range > 0, self.half_range, 1)

    def limits(self) -> tuple[np.ndarray, np.ndarray, bool]:
        return self.low, self.high, self.is_integer

    def conformed(self, action: Any) -> np.ndarray:
        """Returns the action clipped to its bounds, as an actuator would."""
        numbers = np.clip(self.numbers_of(action), self.space.low, self.space.high)
        return np.array(np.rint(numbers) if self.is_integer else numbers, self.space.dtype)


class DiscreteActions(ActionAdapter):
    """The base of the discrete spaces, in which many vectors stand for each action."""


class ChoiceActions(DiscreteActions):
    """Discrete and MultiDiscrete: one number for each option of each choice."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        self.space = space
        counts = option_counts(space).tolist()
        ends = np.cumsum(counts).tolist()
        self.options = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
        self.starts = np.ravel(space.start).tolist()
        self.size = ends[-1]

    def best(self, vector: np.ndarray) -> Any:
        return self.action([vector[options].argmax() for options in self.options])

    def vectors_of(self, actions: np.ndarray) -> np.ndarray:
        vectors = np.full((len(actions), self.size), -1.0)
        places = actions.astype(int) - self.starts + [each.start for each in self.options]
        np.put_along_axis(vectors, places, 1, axis=1)
        return vectors

    def limits(self) -> tuple[np.ndarray, np.ndarray, bool]:
        return np.array(self.starts), option_counts(self.space) + self.starts - 1, True

    def roulette(self, vector: np.ndarray, rng: np.random.Generator) -> Any:
        """p ∝ a + 1.00001 (the article, §4)."""
        wheels = [
            np.cumsum(vector[options] + np.float64(ROULETTE_OFFSET)) for options in self.options
        ]
        return self.action([wheel.searchsorted(rng.random() * wheel[-1]) for wheel in wheels])

    def equivalent(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.uniform(-1, 1, vectors.shape).reshape(-1, self.size)
        vectors_flat, rows = vectors.reshape(-1, self.size), np.arange(len(drawn))
        for options in self.options:
            numbers = drawn[:, options]
            chosen, largest = vectors_flat[:, options].argmax(axis=1), numbers.argmax(axis=1)
            numbers[rows, chosen], numbers[rows, largest] = (
                numbers[rows, largest],
                numbers[rows, chosen],
            )
        return drawn.reshape(vectors.shape)

    def action(self, choices: list) -> Any:
        values = [start + int(choice) for start, choice in zip(self.starts, choices, strict=True)]
        # [()] makes a Discrete action a scalar, and leaves an array as it is.
        return np.array(values, dtype=self.space.dtype).reshape(self.space.shape)[()]


class BinaryActions(DiscreteActions):
    """One number for each switch."""

    def __init__(self, space: spaces.MultiBinary) -> None:
        self.space = space
        self.size = spaces.flatdim(space)

    def best(self, vector: np.ndarray) -> np.ndarray:
        return (vector > 0).astype(self.space.dtype).reshape(self.space.shape)

    def vectors_of(self, actions: np.ndarray) -> np.ndarray:
        return 2.0 * actions - 1

    def limits(self) -> tuple[np.ndarray, np.ndarray, bool]:
        return np.zeros(self.size), np.ones(self.size), True

    def roulette(self, vector: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A switch is on with probability (a + 1) / 2."""
        return self.best(vector - rng.uniform(-1, 1, self.size))

    def equivalent(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.where(vectors > 0, 1, -1) * (1 - rng.random(vectors.shape))


class CompositeActions(ActionAdapter):
    """Dict and Tuple: the vectors of the leaves, one after another."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, is_stored: bool) -> None:
        self.space, self.size, self.count = space, 0, 0
        self.leaves: list[Part] = []
        for path, leaf in leaves(space, ()):
            refuse_unsaveable_keys(path, "action")
            adapter = action_adapter(leaf, is_stored)
            columns = slice(self.size, self.size + adapter.size)
            components = slice(self.count, self.count + math.prod(adapter.space.shape))
            self.leaves.append(Part(path, adapter, columns, components))
            self.size, self.count = columns.stop, components.stop
        self.is_continuous = all(part.adapter.is_continuous for part in self.leaves)

    @property
    def parts(self) -> list[Part]:
        return self.leaves

    @property
    def dtype(self) -> np.dtype:
        """Returns a dtype for all parts: float32 only if that holds each whole number exactly."""
        floats = [each for each in self.dtypes() if each.kind == "f"]
        limits = [part.adapter.limits() for part in self.parts]
        is_large = any(np.abs(ends).max() > 2**24 for *ends, is_whole in limits if is_whole)
        least = np.float64 if is_large else np.float32
        return np.result_type(least, *set(floats)) if floats else np.dtype(np.int64)

    def assembled(self, value_of: Callable[[Part], Any]) -> Any:
        return nested(self.space, map(value_of, self.parts))

    def best(self, vector: np.ndarray) -> Any:
        return self.assembled(lambda part: part.adapter.best(vector[part.columns]))

    def roulette(self, vector: np.ndarray, rng: np.random.Generator) -> Any:
        return self.assembled(lambda part: part.adapter.roulette(vector[part.columns], rng))

    def from_numbers(self, numbers: np.ndarray) -> Any:
        return self.assembled(lambda part: part.adapter.from_numbers(numbers[..., part.components]))

    def copied(self, action: Any) -> Any:
        return copy.deepcopy(action)

    def equivalent(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = [part.adapter.equivalent(vectors[..., part.columns], rng) for part in self.parts]
        return np.concatenate(drawn, axis=-1)

    def vectors_of(self, actions: np.ndarray) -> np.ndarray:
        return np.hstack([p.adapter.vectors_of(actions[:, p.components]) for p in self.parts])

    def vector_of(self, action: Any) -> np.ndarray:
        return super().vector_of(flat_numbers(action))

    def limits(self) -> tuple[np.ndarray, np.ndarray, bool]:
        low, high, are_whole = zip(*(part.adapter.limits() for part in self.parts), strict=True)
        return np.concatenate(low), np.concatenate(high), all(are_whole)

    def conformed(self, action: Any) -> Any:
        """Conforms each part. The action may also be one flat list, as a journal holds it."""
        is_flat = isinstance(action, list | np.ndarray) and all(map(np.isscalar, action))
        is_flat = is_flat and len(action) == self.count

        def value_of(part: Part) -> Any:
            try:
                given = action[part.components] if is_flat else reduce(getitem, part.path, action)
            except (LookupError, TypeError):
                raise ValueError(
                    f"{action!r:.60}, with no {name_of(part.path, 'action')}"
                ) from None
            return part.adapter.conformed(given)

        return self.assembled(value_of)


def nested(space: spaces.Space, values: Iterator[Any]) -> Any:
    """The leaves' values in the space's own structure."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([nested(part, values) for part in space.spaces])
    return next(values)


def flat_numbers(action: Any) -> np.ndarray:
    """An action's components, in order."""
    if isinstance(action, dict | tuple):
        parts = action.values() if isinstance(action, dict) else action
        return np.concatenate([np.zeros(0), *map(flat_numbers, parts)])
    return np.asarray(action, float).ravel()


def action_adapter(space: spaces.Space, is_stored: bool = False) -> ActionAdapter:
    """Returns the space's adapter. A stored policy opens whatever bounds it was trained with."""
    if 0 in (space.shape or ()) or not list(leaves(space, ())):
        raise InputError("the action space is empty. Give it at least one component.")
    if isinstance(space, spaces.Box):
        return BoxActions(space, is_stored)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ChoiceActions(space)
    if isinstance(space, spaces.MultiBinary):
        return BinaryActions(space)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return CompositeActions(space, is_stored)
    raise InputError(
        f"the action space is a {type(space).__name__}. Wrap the environment in a "
        "gymnasium.ActionWrapper that takes a Box, Discrete, MultiDiscrete or MultiBinary, or a "
        "Dict or Tuple of them."
    )


def action_labels(space: spaces.Space, names: Sequence[str | None]) -> list[str]:
    """Each component's name. `names` are passed over where a wrapper makes them another count."""
    labels = [
        label
        for path, leaf in leaves(space, ())
        for label in component_labels(label_of(("action", *path)), math.prod(leaf.shape or ()))
    ]
    given = names if len(names) == len(labels) else labels
    return distinct_names(name or label for name, label in zip(given, labels, strict=True))


def refuse_narrowed(first: Any, now: Any, place: str) -> None:
    """Refuses action bounds that have narrowed, since a policy holds one fixed set."""
    if isinstance(first, spaces.Dict | spaces.Tuple) and type(now) is type(first):
        before, after = dict(leaves(first, ())), dict(leaves(now, ()))
        for path in before | after:
            refuse_narrowed(before.get(path), after.get(path), place)
        return
    if isinstance(first, spaces.Box) and isinstance(now, spaces.Box) and first.shape == now.shape:
        fits = bool((now.low <= first.low).all() and (now.high >= first.high).all())
    else:
        fits = first is None or first == now
    if not fits:
        raise InputError(
            f"the action space's bounds moved from {first} to {now}, {place}, and a policy has "
            "fixed ones. Declare the widest in the constructor, clip in step(), and put the "
            "current limits in the observation."
        )
