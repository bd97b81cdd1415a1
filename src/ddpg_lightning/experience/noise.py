"""Noise processes. Each is built from the action's size and a generator, which we checkpoint."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

LONG_WARMUP_EPISODE = 150  # steps


def log_sigma(outputs: Any) -> Any:
    """Maps a network's outputs in [−1, 1] to log σ, for a σ between 0.02 and 2.7."""
    return 2.5 * outputs - 1.5


class Noise(Protocol):
    def reset(self) -> None:
        """Starts a new episode."""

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
        self.spread = self.sigma * 2 ** self.rng.uniform(-self.octaves, self.octaves)
        self.set_correlation(self.correlations[int(self.rng.integers(len(self.correlations)))])
        self.value = self.rng.normal(0, self.spread, self.action_size)

    def set_correlation(self, correlation: float) -> None:
        self.correlation = correlation
        self.step_sigma = self.spread * math.sqrt(1 - correlation**2)

    def sample(self) -> np.ndarray:
        change = self.rng.normal(0, self.step_sigma, self.action_size)
        self.value = self.correlation * self.value + change
        return self.value


class WarmupNoise(GaussianNoise):
    """Noise at σ = 1.

    In a long episode it takes the largest correlation, which travels furthest.
    """

    def __init__(
        self, action_size: int, rng: np.random.Generator, correlations: Sequence[float] = (0.0,)
    ) -> None:
        super().__init__(action_size, rng, 1.0, 0.0, correlations)

    def reset(self) -> None:
        super().reset()
        self.steps = 0

    def sample(self) -> np.ndarray:
        if self.steps == LONG_WARMUP_EPISODE:
            self.set_correlation(max(self.correlations))
        self.steps += 1
        return super().sample()
