"""A fitted plant: the logs, and the models of what follows each of their steps."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.plant.linear import MOST_STEPS, ridge
from ddpg_lightning.plant.model import Ensemble, residuals
from ddpg_lightning.plant.series import Series

REWARD = "reward"
# The logs' support: actions within this many deviations of their controller's, and observations
# within this share of their range beyond it.
DEVIATIONS, MARGIN, LEAST_DEVIATION = 3.0, 0.1, 0.005


@dataclasses.dataclass(eq=False)
class Record:
    """What is known of a plant before any fit. Columns are places in the flat observation."""

    observation_space: spaces.Space
    action_space: spaces.Box
    names: list[str]
    action_names: list[str]
    logs: Episodes
    given: list[int]  # replayed, and not predicted
    drivers: list[int]  # those of them that may act on the plant
    absent: list[int]  # those that the logs lack
    measured: list[str]  # what a step gives beside its observation: the reward, and keys of `info`
    measures: np.ndarray  # [steps, measured], with NaN where there is none
    length: int  # of an episode
    earlier: int = 0  # the first episodes, since which the plant may have changed

    @cached_property
    def predicted(self) -> list[int]:
        return [each for each in range(len(self.names)) if each not in self.given]

    @cached_property
    def observations(self) -> np.ndarray:
        """Returns the observation at each row of `series`."""
        return np.concatenate([seen for seen, *_ in self.logs.each()])

    @cached_property
    def series(self) -> Series:
        """Returns the logs as a Series. Its inputs are actions, drivers and a flag for old logs."""
        episodes = []
        for index, (seen, actions, *_) in enumerate(self.logs.each()):
            is_earlier = np.full(len(actions), index < self.earlier)
            inputs = np.column_stack([actions, seen[:-1, self.drivers], is_earlier])
            episodes.append((seen[:, self.predicted], inputs))
        return Series(episodes, has_offsets=True)

    def transitions(self, steps: np.ndarray) -> np.ndarray:
        """What `measured` is predicted from: each observation, action and next observation."""
        rows = self.series.steps[steps]
        is_earlier = steps < self.logs.lengths[: self.earlier].sum()
        seen, after = self.observations[rows], self.observations[rows + 1]
        return np.column_stack([seen, self.logs.actions[steps], after, is_earlier])

    @cached_property
    def controller(self) -> tuple[Ensemble, np.ndarray]:
        """The logged action as a linear function of the observation, and its deviation from it."""
        seen, actions = self.standardised(self.logs.observations), self.logs.actions
        law = ridge(seen, actions, np.ones((1, len(seen)), bool), 1e-4)
        left = actions - law(seen)[0].clip(*self.action_range)
        widths = np.ravel(self.action_space.high - self.action_space.low)
        return law, np.maximum(left.std(axis=0), LEAST_DEVIATION * widths + 1e-12)

    @cached_property
    def action_range(self) -> np.ndarray:
        return np.array([self.logs.actions.min(axis=0), self.logs.actions.max(axis=0)])

    @cached_property
    def range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each observed column's middle, and 1 over its width, or 0 for a constant."""
        low, high = self.observations.min(axis=0), self.observations.max(axis=0)
        return (low + high) / 2, np.divide(1, high - low, out=0 * low, where=high > low)

    def standardised(self, observations: np.ndarray) -> np.ndarray:
        scaled: np.ndarray = (observations - self.range[0]) * self.range[1]
        return scaled

    def excess(self, observation: np.ndarray, action: np.ndarray) -> float:
        """How far a step lies outside the logs' support: 0 within it, and 1 a deviation beyond."""
        (law, deviation), (low, high) = self.controller, self.action_range
        seen = self.standardised(observation)
        usual = np.minimum(np.maximum(law(seen[None])[0, 0], low), high)
        beyond = np.maximum(low - action, action - high)
        off_law = np.maximum(np.abs(action - usual) - DEVIATIONS * deviation, beyond) / deviation
        off_range = (np.abs(seen[self.predicted]).max() - 0.5) / MARGIN - 1
        return float(max(off_law.max(), off_range, 0))

    @cached_property
    def neighbours(self) -> tuple[Any, int]:
        """A search tree over logged outputs, and how many of its first points are terminations."""
        from scipy.spatial import KDTree

        series = self.series
        ends = np.unique(series.last)[self.logs.terminated]
        return KDTree(series.outputs[[*ends, *series.sample(MOST_STEPS)]]), len(ends)

    def terminates(self, outputs: np.ndarray) -> bool:
        """Whether the nearest logged state is one at which an episode terminated."""
        if not self.logs.terminated.any():
            return False
        tree, ends = self.neighbours
        return bool(tree.query(outputs)[1] < ends)

    @cached_property
    def ending_reward(self) -> float:
        last_steps = (self.logs.starts + self.logs.lengths - 1)[self.logs.terminated]
        return float(self.logs.rewards[last_steps].mean())

    @cached_property
    def reward_size(self) -> float:
        return float(max(self.logs.rewards.std(), np.abs(self.logs.rewards).mean()))

    @cached_property
    def starts(self) -> np.ndarray:
        """The steps at which an episode may begin: a logged one's first, or any in a long one."""
        spare = np.where(self.logs.lengths > 1.5 * self.length, self.logs.lengths - self.length, 0)
        spans = list(zip(self.logs.starts, spare + 1, strict=True))
        starts = np.concatenate([np.arange(first, first + count) for first, count in spans])
        return np.random.default_rng(0).permutation(starts)

    def separate_seeds(self, length: int) -> list[int]:
        """The places in `starts` of stretches of this length that share no step."""
        places, free = [], 0
        for place in self.starts.argsort().tolist():
            if free <= (start := self.starts[place]) <= len(self.logs.rewards) - length:
                places.append(place)
                free = start + length
        return sorted(places) or [0]


@dataclasses.dataclass(eq=False)
class Plant:
    record: Record
    model: Ensemble  # of the predicted columns' change
    history: int
    measurer: Ensemble | None  # of `record.measured`, from `record.transitions`
    held_out: list[int]  # the members on which no policy is trained
    report: dict[str, Any]  # of the fit, as in summary.json

    @property
    def trained_on(self) -> list[int]:
        return [each for each in range(len(self.model.weights)) if each not in self.held_out]

    @cached_property
    def shift(self) -> np.ndarray:
        """How each member's mean residual has moved since the earlier episodes."""
        series = self.record.series
        cut = self.record.logs.starts[self.record.earlier]
        before, now = (
            residuals(self.model, series, self.history, rows[-MOST_STEPS:]).mean(1, keepdims=True)
            for rows in np.split(series.steps, [cut])
        )
        shift: np.ndarray = now - before
        return shift
