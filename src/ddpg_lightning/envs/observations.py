"""Turn an environment's observations into flat vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.errors import InputError

LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
SMALLEST_IMAGE_SIDE = 32


class ObservationAdapter:
    """Flattens in Gymnasium's order, always into a new float64 array."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.leaves = list(leaves(space, ()))
        for path, leaf in self.leaves:
            refuse_unsupported(name_of(path), leaf)
        self.size = spaces.flatdim(space)
        if self.size == 0:
            raise InputError("the observation space is empty. Give it at least one component.")
        # float32 would erase a small signal on a large offset, such as a pressure in pascals.
        self.needs_float64 = any(
            isinstance(leaf, spaces.Box) and not np.can_cast(leaf.dtype, np.float32)
            for _, leaf in self.leaves
        )
        self.is_box = isinstance(space, spaces.Box)

    def flatten(self, observation: Any) -> np.ndarray:
        """Raises ValueError, naming the part, for an observation that does not fit the space."""
        if self.is_box:
            return flatten_leaf((), self.space, observation)
        parts = []
        for path, leaf in self.leaves:
            value = observation
            try:
                for step in path:
                    value = value[step]
            except (LookupError, TypeError):
                raise ValueError(f"{name_of(path)} is missing") from None
            parts.append(flatten_leaf(path, leaf, value))
        return np.concatenate(parts)

    def component_name(self, index: int) -> str:
        for path, leaf in self.leaves:
            size = spaces.flatdim(leaf)
            if index < size:
                return name_of(path) + (f"[{index}]" if leaf.shape else "")
            index -= size
        raise IndexError(index)

    def check_finite(self, flat: np.ndarray) -> None:
        if not np.isfinite(flat).all():
            index = int(np.argmin(np.isfinite(flat)))
            value = "NaN" if np.isnan(flat[index]) else "infinite"
            raise ValueError(f"{self.component_name(index)} is {value}")


def leaves(space: spaces.Space, path: tuple) -> Iterator[tuple[tuple, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def name_of(path: tuple) -> str:
    return "observation" + "".join(f"[{step!r}]" for step in path)


def flatten_leaf(path: tuple, space: Any, value: Any) -> np.ndarray:
    try:
        flat = np.array(value, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        raise ValueError(f"{name_of(path)} is not an array of numbers: {value!r:.60}") from None
    if flat.size != (space.low.size if type(space) is spaces.Box else np.prod(space.shape)):
        raise ValueError(
            f"{name_of(path)} has shape {np.shape(value)}, but its space has {space.shape}"
        )
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return flat
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
    choices = flat - np.ravel(space.start)
    if not ((choices >= 0) & (choices < counts) & (choices == np.floor(choices))).all():
        raise ValueError(f"{name_of(path)} is {value}, which is outside {space}")
    one_hot = np.zeros(counts.sum())
    one_hot[np.cumsum(counts) - counts + choices.astype(int)] = 1
    return one_hot


def refuse_unsupported(name: str, space: spaces.Space) -> None:
    if not isinstance(space, LEAF_SPACES):
        raise InputError(
            f"{name} is a {type(space).__name__} space. Wrap the environment so that it gives "
            "Box, Discrete, MultiDiscrete or MultiBinary values, or a Dict or Tuple of them."
        )
    if isinstance(space, spaces.Box) and is_image(space):
        raise InputError(
            f"{name} is an image, of shape {space.shape}, and these networks have no "
            "convolutions. Observe a state vector instead. If it is no image, wrap the "
            "environment in gymnasium.wrappers.FlattenObservation."
        )


def is_image(space: spaces.Box) -> bool:
    if len(space.shape) < 2:
        return False
    has_pixels = len(space.shape) > 2 and space.dtype == np.uint8 and space.high.max() == 255
    return bool(has_pixels) or sorted(space.shape)[-2] >= SMALLEST_IMAGE_SIDE
