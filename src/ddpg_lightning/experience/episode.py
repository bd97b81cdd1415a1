"""The record of one training episode."""

from typing import Any

import numpy as np

from ddpg_lightning.envs.metrics import Figures
from ddpg_lightning.envs.recording import Recording

SATURATED = 0.99
INPUTS_KEPT = 256


class Episode:
    def __init__(self, seed: int, observation: np.ndarray) -> None:
        self.observation = observation  # the latest
        self.recording = Recording(seed)
        self.step_rewards: list[float] = []  # the simulator's own
        self.metrics: Figures = {}
        self.terminated = self.ended = False
        # These count decisions, each of which a repeated action makes several steps of.
        self.inputs: list[Any] = []  # stacked, where the policy stacks observations
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []  # as training sees them
        self.intended_actions: list[np.ndarray] = []  # the actor's, before noise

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
        """None for an episode spent wholly in the warm-up."""
        if not self.intended_actions:
            return None
        return float((np.abs(self.intended_actions) > SATURATED).mean())

    def discounted_returns(self, gamma: float) -> list[float]:
        """From each decision to the episode's end."""
        returns, total = [], 0.0
        for reward in reversed(self.rewards):
            total = reward + gamma * total
            returns.append(total)
        return returns[::-1]
