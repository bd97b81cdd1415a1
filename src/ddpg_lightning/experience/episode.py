"""The record of one training episode."""

import copy
from typing import Any

import numpy as np

from ddpg_lightning.envs.metrics import Figures
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.experience.other_goals import OtherGoals
from ddpg_lightning.experience.replay import IMITATION

SATURATED = 0.99
INPUTS_KEPT = 256
KEPT = ("inputs", "actions", "rewards", "measures", "imitation_targets")
GROWING = (*KEPT, "step_rewards", "intended_actions", "other_goals")
LATEST = ("observation", "recording", "metrics", "terminated", "ended", "is_capped")


class Episode:
    def __init__(self, seed: int) -> None:
        self.observation = np.zeros(0)  # the latest, in its frame
        self.recording = EpisodeRecording(seed)
        self.step_rewards: list[float] = []  # the simulator's own
        self.metrics: Figures = {}
        self.terminated = self.ended = self.is_capped = self.is_noiseless = False
        # These count decisions, each of which a repeated action makes several steps of.
        self.inputs: list[Any] = []  # stacked, where the policy stacks observations
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []  # as training sees them
        self.measures: list[list[float]] = []  # of the metrics that `require` bounds
        self.intended_actions: list[np.ndarray] = []  # the actor's, before noise
        self.imitation_targets: list[np.ndarray] = []  # the teacher's actions
        self.other_goals: list[tuple[int, OtherGoals]] = []  # by first decision, until stored
        # The decisions that the replay has and that the scaling has seen, and the steps stored.
        self.stored = self.observed = self.steps_stored = 0
        self.mark()

    def mark(self) -> None:
        """Notes that a decision is complete, since a signal may leave the next half recorded."""
        self.whole = len(self.rewards), len(self.step_rewards), self.observation, self.terminated

    def drain(self) -> "Episode":
        """Gives what has been recorded since the last time, for `extend`."""
        part = copy.copy(self)
        vars(self).update({name: [] for name in GROWING})
        if not self.ended:
            part.recording = EpisodeRecording(self.recording.seed)
        return part

    def extend(self, part: "Episode") -> None:
        for name in GROWING:
            getattr(self, name).extend(getattr(part, name))
        vars(self).update({name: getattr(part, name) for name in LATEST})
        self.mark()

    def unsaved(self) -> dict[str, Any]:
        """Returns, for a checkpoint, the complete decisions that the replay or scaling lacks."""
        decisions, _, observation, terminated = self.whole
        columns = {name: np.array(getattr(self, name)[self.observed : decisions]) for name in KEPT}
        columns[IMITATION] = columns.pop("imitation_targets")
        ending = {"observation": observation, "terminated": terminated}
        return columns | ending | {"stored": self.stored - self.observed}

    @classmethod
    def from_unsaved(cls, state: dict[str, Any]) -> "Episode":
        episode = cls(0)
        episode.observation = state["observation"]
        vars(episode).update({name: list(state.get(name, [])) for name in KEPT})
        episode.imitation_targets = list(state.get(IMITATION, []))
        episode.stored, episode.terminated = state["stored"], state["terminated"]
        return episode

    @property
    def length(self) -> int:
        return len(self.step_rewards)

    @property
    def total_reward(self) -> float:
        return sum(self.step_rewards)

    def forget_inputs(self, first: int) -> None:
        """The replay has them now. The curves need only the earliest."""
        first = max(first, INPUTS_KEPT)
        self.inputs[first:] = [None] * (len(self.inputs) - first)

    def saturated_share(self) -> float | None:
        """Returns the share of outputs at their limits, or None if the actor never acted."""
        if not self.intended_actions:
            return None
        return float((np.abs(self.intended_actions) > SATURATED).mean())

    def discounted_returns(self, gamma: float) -> list[float]:
        """Returns the discounted return from each decision to the episode's end."""
        return discounted_returns(self.rewards, gamma)


def discounted_returns(rewards: list[float], gamma: float, after: float = 0.0) -> list[float]:
    """Returns the discounted return from each reward on, bootstrapped with `after`."""
    return [after := reward + gamma * after for reward in reversed(rewards)][::-1]
