"""Turn an environment's observations into flat vectors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.images import Image, has_pixels, is_image
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import count_of, distinct_names

LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
CHOICE_SPACES = (spaces.Discrete, spaces.MultiDiscrete)
MASK = "action_mask"


class ObservationAdapter:
    """Flattens in Gymnasium's order, always into a new float64 array.

    An action mask that comes beside the observation is a last leaf, of `mask_size` flags. It is
    not in `space`, and the caller adds it to what `flatten` gives. Images are no leaves: their
    reduced pixels come last, after all the numbers.
    """

    def __init__(self, space: spaces.Space, mask_size: int = 0) -> None:
        self.space, self.mask_size = space, mask_size
        self.leaves: list[tuple[tuple, Any]] = list(leaves(space, ()))
        for path, leaf in self.leaves:
            refuse_unsupported(name_of(path), leaf)
            refuse_unsaveable_keys(path)
        self.images = [Image(path, leaf.shape) for path, leaf in self.leaves if is_image(leaf)]
        self.leaves = [(path, leaf) for path, leaf in self.leaves if not is_image(leaf)]
        self.pixels = sum(image.size for image in self.images)
        self.size = sum(spaces.flatdim(leaf) for _, leaf in self.leaves) + self.pixels
        if self.size == 0:
            raise InputError("the observation space is empty. Give it at least one component.")
        # float32 would erase a small signal on a large offset, such as a pressure in pascals.
        self.needs_float64 = any(
            isinstance(leaf, spaces.Box) and not np.can_cast(leaf.dtype, np.float32)
            for _, leaf in self.leaves
        )
        self.dtype: Any = np.float64 if self.needs_float64 else np.float32
        self.is_box = isinstance(space, spaces.Box) and not self.images
        self.own_leaves, self.own_size = self.leaves, self.size
        if mask_size:
            self.leaves = [*self.leaves, ((MASK,), spaces.MultiBinary(mask_size))]
            self.size += mask_size
        self.numbers = self.size - self.pixels

    def flatten(self, observation: Any) -> np.ndarray:
        """Raises ValueError, naming the part, for an observation that does not fit the space."""
        if self.is_box:
            return flatten_leaf((), self.space, observation)
        parts = [flatten_leaf(path, x, part_at(path, observation)) for path, x in self.own_leaves]
        return np.concatenate(
            [*parts, *(x.reshape(x.shape[-1]) for x in self.reduced(observation))]
        )

    def reduced(self, observations: Any) -> list[np.ndarray]:
        return [x.reduced(part_at(x.path, observations), name_of(x.path)) for x in self.images]

    def with_mask(self, flat: np.ndarray, flags: np.ndarray) -> np.ndarray:
        at = self.own_size - self.pixels
        return np.concatenate([flat[..., :at], flags, flat[..., at:]], axis=-1)

    def flatten_any(self, observations: Any, marks_invalid: bool = False) -> np.ndarray:
        """One observation as [size], or a batch as [N, size]. Strict about shapes.

        With `marks_invalid`, a choice that is none of its options becomes NaN, and is no error.
        """
        if self.is_box:
            return flatten_strictly((), self.space, observations)
        if isinstance(observations, list) and isinstance(self.space, spaces.Dict):
            rows = [self.flatten_any(each, marks_invalid) for each in observations]
            return np.array(rows).reshape(len(observations), self.own_size)
        parts = [
            flatten_strictly(path, leaf, part_at(path, observations), marks_invalid)
            for path, leaf in self.own_leaves
        ]
        parts += self.reduced(observations)
        if len({part.shape[:-1] for part in parts}) > 1:
            paths = [path for path, _ in self.own_leaves] + [image.path for image in self.images]
            counts = [
                f"{name_of(path)} is {f'a batch of {len(part)}' if part.ndim > 1 else 'single'}"
                for path, part in zip(paths, parts, strict=True)
            ]
            raise ValueError(f"the parts do not make one batch: {', '.join(counts)}")
        return np.concatenate(parts, axis=-1)

    def unflatten(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each leaf's batch, in its own shape and dtype."""
        ends = np.cumsum([spaces.flatdim(leaf) for _, leaf in self.leaves], dtype=int)
        return [
            np.array([spaces.unflatten(leaf, row) for row in part])
            for (_, leaf), part in zip(self.leaves, np.split(rows, ends, 1), strict=False)
        ]

    def by_image(self, pixels: np.ndarray) -> list[np.ndarray]:
        """[N, pixels] → [N, size] for each image."""
        return np.split(pixels, np.cumsum([each.size for each in self.images], dtype=int), 1)[:-1]

    def enlarged(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each image's batch, in its own shape, with the detail that the rows hold."""
        return list(map(Image.enlarged, self.images, self.by_image(rows[:, self.numbers :])))

    def restored(self, flat: np.ndarray) -> Any:
        """One observation, as the environment gave it, but for the detail of its images."""
        own, images, start = flat[: self.own_size - self.pixels], self.enlarged(flat[None]), 0
        for _, leaf in leaves(self.space, ()) if images else ():
            own = np.insert(own, start, images.pop(0).ravel()) if is_image(leaf) else own
            start += spaces.flatdim(leaf)
        return spaces.unflatten(self.space, own)

    def component_name(self, index: int) -> str:
        for path, leaf in self.leaves:
            size = spaces.flatdim(leaf)
            if index < size:
                return name_of(path) + (f"[{index}]" if leaf.shape else "")
            index -= size
        return "a pixel"

    def labels(self, names: Sequence[str | None] = ()) -> dict[str, int | None]:
        """Each component's name, and its place in the flat vector. A choice has no one place."""
        labels: list[str] = []
        places: list[int | None] = []
        start = 0
        for path, leaf in self.leaves:
            count = math.prod(leaf.shape)
            labels += component_labels(label_of(path), count)
            places += [None] * count if is_choice(leaf) else range(start, start + count)
            start += spaces.flatdim(leaf)
        if names and len(names) != (own := len(labels) - self.mask_size):
            raise InputError(
                f"env.names has {count_of(len(names), 'name')}, but the observation has "
                f"{count_of(own, 'component')}. Write null for one with no name."
            )
        chosen = [name or label for label, name in itertools.zip_longest(labels, names)]
        return dict(zip(distinct_names(chosen), places, strict=True))

    def readers(self) -> list[tuple[slice, np.ndarray]]:
        """For each component, its columns of the flat vector, and weights that give its value."""
        weights: list[np.ndarray] = []
        for _, leaf in self.leaves:
            if is_choice(leaf):
                options = zip(np.ravel(leaf.start), option_counts(leaf), strict=True)
                weights += [start + np.arange(count, dtype=float) for start, count in options]
            else:
                weights += [np.ones(1)] * spaces.flatdim(leaf)
        ends = itertools.accumulate(map(len, weights))
        return [(slice(end - len(w), end), w) for end, w in zip(ends, weights, strict=True)]

    def check_finite(self, flat: np.ndarray) -> None:
        # The first test is the quicker, and passes nearly all that is finite.
        if not math.isfinite(np.vdot(flat, flat)) and not np.isfinite(flat).all():
            *row, index = place = tuple(np.argwhere(~np.isfinite(flat))[0])
            value = "NaN" if np.isnan(flat[place]) else "infinite"
            where = f" in row {row[0]} of the batch" if row else ""
            raise ValueError(f"{self.component_name(int(index))} is {value}{where}")


def leaves(space: spaces.Space, path: tuple) -> Iterator[tuple[tuple, spaces.Space]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def is_choice(space: spaces.Space) -> bool:
    return isinstance(space, CHOICE_SPACES)


def name_of(path: tuple, whole: str = "observation") -> str:
    return whole + "".join(f"[{step!r}]" for step in path)


def label_of(path: tuple, whole: str = "observation") -> str:
    """Returns a name such as `room.celsius`. `whole` stands in where there is no key."""
    is_keyed = bool(path) and isinstance(path[0], str)
    return ".".join(map(str, path if is_keyed else (whole, *path)))


def component_labels(label: str, count: int) -> list[str]:
    return [label] if count == 1 else [f"{label}[{index}]" for index in range(count)]


def part_at(path: tuple, observation: Any) -> Any:
    try:
        for step in path:
            observation = observation[step]
    except (LookupError, TypeError):
        raise ValueError(f"{name_of(path)} is missing") from None
    return observation


def numbers_at(path: tuple, value: Any) -> np.ndarray:
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name_of(path)} is not an array of numbers: {value!r:.60}") from None


def flatten_strictly(
    path: tuple, space: Any, value: Any, marks_invalid: bool = False
) -> np.ndarray:
    numbers, shape = numbers_at(path, value), space.shape
    is_single = numbers.shape == shape or (numbers.shape, shape) == ((), (1,))
    if not is_single and (numbers.ndim == 0 or numbers.shape[1:] != shape):
        raise ValueError(
            f"{name_of(path)} has shape {numbers.shape}, but must have {shape}, or a batch axis "
            "in front of that"
        )
    if type(space) is spaces.Box:
        return numbers.ravel() if is_single else numbers.reshape(len(numbers), space.low.size)
    if is_single:
        return flatten_leaf(path, space, numbers, marks_invalid)
    rows = [flatten_leaf(path, space, row, marks_invalid) for row in numbers]
    return np.array(rows).reshape(len(rows), spaces.flatdim(space))


def option_counts(space: Any) -> np.ndarray:
    """Returns each component's number of options, for a Discrete or MultiDiscrete space."""
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)


def flatten_leaf(path: tuple, space: Any, value: Any, marks_invalid: bool = False) -> np.ndarray:
    flat = numbers_at(path, value).ravel()
    if flat.size != (space.low.size if type(space) is spaces.Box else np.prod(space.shape)):
        raise ValueError(
            f"{name_of(path)} has shape {np.shape(value)}, but its space has {space.shape}"
        )
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return flat
    counts = option_counts(space)
    choices = flat - np.ravel(space.start)
    if not ((choices >= 0) & (choices < counts) & (choices == np.floor(choices))).all():
        if marks_invalid:
            return np.full(counts.sum(), np.nan)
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
    if isinstance(space, spaces.Box) and is_image(space) and not has_pixels(space):
        raise InputError(
            f"{name} is an image, of shape {space.shape}, but not of uint8 from 0 to 255. Give it "
            "as such, with no scaling. If it is no image, wrap the environment in "
            "gymnasium.wrappers.FlattenObservation."
        )


def refuse_unsaveable_keys(path: tuple, whole: str = "observation") -> None:
    for key in path:
        if not isinstance(key, str | int | float):
            raise InputError(
                f"{name_of(path, whole)} has a {type(key).__name__} as its key, which a policy "
                "file cannot hold. Use text as keys"
                + (", or env.wrappers=FlattenObservation." if whole == "observation" else ".")
            )
