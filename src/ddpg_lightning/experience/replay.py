"""The replay holds what happened: raw single steps, with each observation once.

A subclass changes which steps are drawn. `sampling.py` makes transitions of them.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.experience.columns import Columns

IMITATION = "advice"  # the column's name in checkpoints


class Layout(NamedTuple):
    observation_size: int  # without its pixels
    action_size: int
    dtype: Any = np.float32  # of an observation
    stack: int = 1
    measures: int = 0  # one for each bound of `require`
    goals: tuple[int, ...] = ()  # the shape of a step's other goals
    has_imitation: bool = False  # an action to imitate, and then its weight
    pixels: int = 0  # of an observation's reduced images, which have a column of their own

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Where a policy's input has its numbers, and where its pixels."""
        size = self.observation_size
        frames = np.arange(self.stack * (size + self.pixels)).reshape(self.stack, -1)
        return frames[:, :size].ravel(), frames[:, size:].ravel()

    def numbers(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[..., self.places()[0]] if self.pixels else inputs


@functools.cache
def golden_fractions(count: int) -> np.ndarray:
    return np.arange(count) * 0.6180339887498949 % 1


class Replay:
    """Draws uniformly."""

    def __init__(self, layout: Layout, capacity: int, rng: np.random.Generator) -> None:
        self.layout, self.rng = layout, rng
        observation = layout.dtype, (layout.observation_size,)
        action = "f4", (layout.action_size,)
        more: dict[str, Any] = {"measures": ("f8", (layout.measures,))} if layout.measures else {}
        more |= {"goals": ("f4", layout.goals)} if layout.goals else {}
        more |= {IMITATION: ("f4", (layout.action_size + 1,))} if layout.has_imitation else {}
        self.blanks, pixels = more, ("u1", (layout.pixels,))
        last = {"last_pixels": pixels} if layout.pixels else {}
        more = more | ({"pixels": pixels} if layout.pixels else {})
        self.steps = Columns(
            0, observation=observation, action=action, reward="f4", episode="u4", **more
        )
        # An episode holds the steps from `first` up to `stop`, and then saw `last_observation`.
        self.episodes = Columns(
            0, first="i8", stop="i8", last_observation=observation, terminated=bool, **last
        )
        self.capacity = capacity

    @property
    def capacity(self) -> int:
        return self.steps.capacity - (self.layout.stack - 1)

    @capacity.setter
    def capacity(self, capacity: int) -> None:
        # The oldest step's stack reaches a little further back.
        self.steps.capacity = self.episodes.capacity = capacity + (self.layout.stack - 1)

    def __len__(self) -> int:
        return min(self.steps.added, self.capacity)

    @property
    def oldest(self) -> int:
        """The index of the earliest step that is held."""
        return self.steps.added - len(self)

    def draw(self, count: int) -> np.ndarray:
        """Positions of `count` steps, from 0 (the oldest) to len(self) − 1 (the newest)."""
        return self.rng.integers(len(self), size=count)

    def indices(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(positions, np.int64) + self.oldest

    def draw_indices(self, count: int) -> np.ndarray:
        return self.indices(self.draw(count))

    def spread(self, most: int) -> np.ndarray:
        """Indices from all over the replay, by the golden ratio, which no period can match."""
        if len(self) <= most:
            return self.indices(np.arange(len(self)))
        return self.indices(golden_fractions(most) * len(self))

    def episodes_in(self, indices: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Cuts consecutive indices, which stop where an episode does, into episodes.

        Yields the indices of each, and its observations with the one that followed them.
        """
        numbers = self.steps.take("episode", indices).astype(np.int64)
        for number in np.unique(numbers):
            own = indices[numbers == number]
            last = self.episodes.take("last_observation", np.array([number]))
            yield own, np.vstack([self.steps.take("observation", own), last])

    def add(
        self,
        observations: np.ndarray,
        actions: Any,
        rewards: Any,
        last_observation: np.ndarray,
        terminated: bool,
        begins: bool = True,
        **more: Any,
    ) -> None:
        """Steps of one episode. Until more come, it is as if a time limit had ended it there."""
        episodes, first = self.episodes, None
        if not begins:  # its row is written again
            episodes.added -= 1
            first = episodes.arrays["first"][episodes.added % episodes.capacity]
        rows = {"observation": observations, "action": actions, "reward": rewards, **more}
        self.add_episodes(rows, [len(rewards)], [last_observation], [terminated], first)

    def add_episodes(
        self,
        rows: dict[str, Any],
        lengths: Any,
        last_observations: Any,
        terminated: Any,
        first: int | None = None,
    ) -> None:
        """`rows` has their steps by column, in order. Optional columns may be left out."""
        steps, episodes = self.steps, self.episodes
        stops = steps.added + np.cumsum(lengths)
        firsts = [steps.added if first is None else first, *stops[:-1]]
        numbers = np.repeat(episodes.added + np.arange(len(stops)), lengths)
        blanks = {
            name: np.zeros(len(numbers), self.blanks[name])
            for name in self.blanks.keys() - rows.keys()
        }
        last = {"last_observation": last_observations}
        if self.layout.pixels:
            rows, cut = dict(rows), [self.layout.observation_size]
            rows["observation"], rows["pixels"] = np.hsplit(rows["observation"], cut)
            last["last_observation"], last["last_pixels"] = np.hsplit(
                np.array(last_observations), cut
            )
        steps.append(**rows, **blanks, episode=numbers)
        episodes.append(first=firsts, stop=stops, terminated=terminated, **last)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps.state_dict(),
            "episodes": self.episodes.state_dict(),
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps.load_state_dict(state["steps"])
        self.episodes.capacity = self.steps.capacity
        self.episodes.load_state_dict(state["episodes"])
        self.rng.bit_generator.state = state["rng"]


class RecentReplay(Replay):
    """Draws the step at fraction √u of the way from oldest to newest, with u uniform."""

    def draw(self, count: int) -> np.ndarray:
        positions = (np.sqrt(self.rng.random(count)) * len(self)).astype(np.int64)
        return np.minimum(positions, len(self) - 1)
