"""Logged episodes, whatever they were read from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Episodes(NamedTuple):
    # For each step, one episode after another.
    observations: np.ndarray  # flat
    actions: np.ndarray
    rewards: np.ndarray
    # For each episode.
    lengths: np.ndarray
    last_observations: np.ndarray
    terminated: np.ndarray
    infos: np.ndarray  # of dictionaries, whose arrays have a row for each step

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def one(
        cls, seen: ArrayLike, actions: ArrayLike, rewards: ArrayLike, terminated: bool, infos: dict
    ) -> "Episodes":
        """Makes one episode, which has one more observation than it has steps."""
        seen = np.array(seen, float)
        steps = seen[:-1], np.array(actions, float), np.array(rewards, float)
        ending = seen[-1:], np.array([terminated])
        return cls(*steps, np.array([len(seen) - 1]), *ending, np.array([infos]))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def each(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, bool, dict]]:
        """Yields each episode, as `one` takes it."""
        for index, start in enumerate(self.starts):
            steps = slice(start, start + self.lengths[index])
            seen = np.vstack([self.observations[steps], self.last_observations[index]])
            ending = bool(self.terminated[index]), self.infos[index]
            yield seen, self.actions[steps], self.rewards[steps], *ending


def info_at(infos: dict, step: int) -> dict[str, Any]:
    """Returns one step's `info`. An empty cell is a key that the step did not give."""
    info = {
        key: info_at(each, step) if isinstance(each, dict) else each[step]
        for key, each in infos.items()
    }
    return {key: each for key, each in info.items() if not (np.isscalar(each) and each != each)}
