"""The record of one episode, and the replay rows made from it."""

from typing import Any, NamedTuple

import numpy as np

SATURATED = 0.99


class Step(NamedTuple):
    """What the simulator took and gave."""

    action: Any
    observation: np.ndarray
    reward: float
    ends: bool


class Episode:
    """Its length and its lists count decisions. A repeated action makes several `steps` of one."""

    def __init__(self, first_observation: np.ndarray, seed: int) -> None:
        self.seed = seed
        self.steps: list[Step] = []
        self.metrics: dict[str, float | None] = {}
        self.observations = [first_observation]  # stacked, where the policy stacks them
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []  # as training sees them
        self.intended_actions: list[np.ndarray] = []  # the actor's, before noise
        self.terminated = False
        self.ended = False
        self.rows_taken = 0

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        return sum(step.reward for step in self.steps)

    def saturated_share(self) -> float | None:
        """None for an episode spent wholly in the warm-up."""
        if not self.intended_actions:
            return None
        return float((np.abs(self.intended_actions) > SATURATED).mean())

    def discounted_returns(self, gamma: float) -> list[float]:
        """From each step to the episode's end."""
        returns, total = [], 0.0
        for reward in reversed(self.rewards):
            total = reward + gamma * total
            returns.append(total)
        return returns[::-1]

    def take_rows(self, gamma: float, n_step: int) -> np.ndarray | None:
        """The rows that are newly complete: (s_t, s_{t+m}, a_t, Σ_{k<m} γ^k r_{t+k}, discount).

        m is n, or the steps left. The discount is γ^m, or 0 where s_{t+m} is a termination:
        a time limit bootstraps.
        """
        first = self.rows_taken
        count = len(self) - first - (0 if self.ended else n_step - 1)
        if count <= 0:
            return None
        self.rows_taken += count
        observations, rewards = np.array(self.observations[first:]), self.rewards[first:]
        starts = np.arange(count)
        ends = np.minimum(starts + n_step, len(rewards))
        summed = np.correlate(rewards + [0.0] * (n_step - 1), gamma ** np.arange(n_step))[:count]
        discounts = gamma ** (ends - starts)
        if self.terminated:
            discounts[ends == len(rewards)] = 0
        actions = self.actions[first : first + count]
        return np.concatenate(
            [
                observations[:count],
                observations[ends],
                actions,
                summed[:, None],
                discounts[:, None],
            ],
            axis=1,
        )
