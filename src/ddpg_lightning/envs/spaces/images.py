"""An image in an observation, and its reduction to the few pixels that a policy reads."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

SMALLEST_SIDE = 32  # of a Box that is an image by its size alone
REDUCED_SIDE = 24
FEATURES = 64  # that the encoder makes of each image


def is_image(space: spaces.Space) -> bool:
    """Whether it looks like one. Only one that `has_pixels` can be read."""
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return False
    return (len(space.shape) > 2 and has_pixels(space)) or sorted(space.shape)[-2] >= SMALLEST_SIDE


def has_pixels(space: spaces.Box) -> bool:
    return bool(space.dtype == np.uint8 and space.high.max() == 255)


class Image:
    """An image's shape. Its sides are two neighbouring axes; the others are channels or frames."""

    def __init__(self, path: tuple, shape: tuple[int, ...]) -> None:
        self.path, self.shape = path, shape
        sides = list(itertools.pairwise(shape))
        at = max(range(len(sides)), key=lambda axis: math.prod(sides[axis]))
        # Before the sides, height, width, and after the sides.
        self.full = math.prod(shape[:at]), *sides[at], math.prod(shape[at + 2 :])
        height, width = (min(side, REDUCED_SIDE) for side in sides[at])
        self.small = self.full[0], height, width, self.full[3]
        self.size, channels = math.prod(self.small), self.full[0] * self.full[3]
        # Where each reduced row, and each reduced column, starts and stops.
        self.rows = np.arange(height + 1) * self.full[1] // height
        self.columns = np.arange(width + 1) * self.full[2] // width
        self.areas = np.outer(np.diff(self.rows), np.diff(self.columns))[..., None]
        self.is_stacked = len(shape) > 3 or (channels not in (1, 3) and self.full[3] != 4)

    def reduced(self, value: Any, name: str) -> np.ndarray:
        """[size], or [N, size] for a batch: the mean of each cell, rounded half up."""
        pixels = np.asarray(value)
        if self.shape not in (pixels.shape, pixels.shape[1:]):
            raise ValueError(f"{name} has shape {pixels.shape}, but its space has {self.shape}")
        if pixels.dtype != np.uint8:
            if pixels.dtype.kind not in "iuf" or not np.isin(pixels, range(256)).all():
                raise ValueError(f"{name} is an image, and must hold whole numbers from 0 to 255")
            pixels = pixels.astype(np.uint8)
        x = pixels.reshape(-1, *self.full[1:])
        rows = [x[:, a:b].sum(axis=1, dtype=np.uint32) for a, b in itertools.pairwise(self.rows)]
        sums = np.add.reduceat(np.stack(rows, axis=1), self.columns[:-1], axis=2)
        means: np.ndarray = (sums + self.areas // 2) // self.areas
        return means.reshape(*pixels.shape[: -len(self.shape)], self.size).astype(np.float64)

    def enlarged(self, reduced: np.ndarray) -> np.ndarray:
        """[N, size] → a batch of images that reduce to those."""
        x = reduced.astype(np.uint8).reshape(-1, *self.small[1:])
        x = x.repeat(np.diff(self.columns), axis=2).repeat(np.diff(self.rows), axis=1)
        return x.reshape(-1, *self.shape)
