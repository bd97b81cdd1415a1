"""Logged episodes, whatever they were read from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class Episodes(NamedTuple):
    # For each step, one episode after another.
    observations: np.ndarray  # flat
    actions: np.ndarray
    rewards: np.ndarray
    # For each episode.
    lengths: np.ndarray
    last_observations: np.ndarray
    terminated: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def one(cls, observations: Any, actions: Any, rewards: Any, terminated: bool) -> "Episodes":
        """It has one more observation than it has steps."""
        seen = np.array(observations, float)
        steps = seen[:-1], np.array(actions, float), np.array(rewards, float)
        return cls(*steps, np.array([len(rewards)]), seen[-1:], np.array([terminated]))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def each(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]:
        """As `one` takes them."""
        for index, start in enumerate(self.starts):
            steps = slice(start, start + self.lengths[index])
            seen = np.vstack([self.observations[steps], self.last_observations[index]])
            yield seen, self.actions[steps], self.rewards[steps], bool(self.terminated[index])
