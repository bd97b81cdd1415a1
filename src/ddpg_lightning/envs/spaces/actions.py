"""Map the agent's vectors in [−1, 1] to an environment's actions."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.observations import (
    component_labels,
    label_of,
    leaves,
    option_counts,
)
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import count_of, distinct_names

# Keeps every action's chance above zero, and the roulette defined when all numbers are −1.
ROULETTE_OFFSET = 1.00001
# Simulators write "no bound" as their type's largest value, or as MuJoCo's mjMAXVAL.
UNBOUNDED_FLOAT = 1e10
UNBOUNDED_INTEGER = 2**31 - 1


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
        """Clipped to the bounds, as an actuator would."""
        numbers = np.clip(self.numbers_of(action), self.space.low, self.space.high)
        return np.array(np.rint(numbers) if self.is_integer else numbers, self.space.dtype)


class DiscreteActions(ActionAdapter):
    @abstractmethod
    def equivalent(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each vector of [..., size], a uniform draw among those with the same `best`."""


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


def action_adapter(space: spaces.Space, is_stored: bool = False) -> ActionAdapter:
    """Returns the space's adapter. A stored policy opens whatever bounds it was trained with."""
    if space.shape is not None and 0 in space.shape:
        raise InputError("the action space is empty. Give it at least one component.")
    if isinstance(space, spaces.Box):
        return BoxActions(space, is_stored)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ChoiceActions(space)
    if isinstance(space, spaces.MultiBinary):
        return BinaryActions(space)
    raise InputError(
        f"the action space is a {type(space).__name__}. Wrap the environment in a "
        "gymnasium.ActionWrapper that takes a Box, Discrete, MultiDiscrete or MultiBinary."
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
    """A policy holds one set of bounds, so every action within them must stay allowed."""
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
