"""Noise processes. Each is built from the action's size and a generator, which we checkpoint."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Noise(Protocol):
    def reset(self) -> None:
        """An episode begins."""

    def sample(self) -> np.ndarray:
        """What to add to this step's action, [action]."""


class GaussianNoise:
    """σ x_t, with x_t = c x_{t−1} + √(1 − c²) ε_t, so that its spread is σ at any correlation c.

    Each episode draws c from `correlations`, and multiplies σ by 2^U(−octaves, octaves).
    """

    def __init__(
        self,
        action_size: int,
        rng: np.random.Generator,
        sigma: float,
        octaves: float = 0.0,
        correlations: Sequence[float] = (0.0,),
    ) -> None:
        self.action_size, self.rng = action_size, rng
        self.sigma, self.octaves, self.correlations = sigma, octaves, correlations

    def reset(self) -> None:
        sigma = self.sigma * 2 ** self.rng.uniform(-self.octaves, self.octaves)
        self.correlation = self.correlations[int(self.rng.integers(len(self.correlations)))]
        self.step_sigma = sigma * math.sqrt(1 - self.correlation**2)
        self.value = self.rng.normal(0, sigma, self.action_size)

    def sample(self) -> np.ndarray:
        change = self.rng.normal(0, self.step_sigma, self.action_size)
        self.value = self.correlation * self.value + change
        return self.value
