"""Running statistics that bring observations and rewards to a size that networks learn from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.config.schema import ScalingConfig
from ddpg_lightning.experience.transitions import RowLayout, Transitions
from ddpg_lightning.policy.operations import Operation

ARRAYS = ("mean", "squared_deviations", "low", "high", "centre", "scale")
NUMBERS = ("count", "total_reward", "total_reward_size", "reward_scale", "is_spanned")
# A constant that a simulator computes anew at each step wobbles by about this much.
ROUNDING_ULPS = 4


class Scaling:
    """`observe` gathers statistics. They take effect only on `refresh`."""

    def __init__(self, config: ScalingConfig, layout: RowLayout) -> None:
        self.config, self.layout = config, layout
        size = layout.observation_size
        self.count = 0
        self.mean, self.squared_deviations = np.zeros(size), np.zeros(size)
        self.low, self.high = np.full(size, np.inf), np.full(size, -np.inf)
        self.total_reward = self.total_reward_size = 0.0
        self.is_spanned = False
        self.centre, self.scale, self.reward_scale = np.zeros(size), np.ones(size), 1.0
        self.refresh()

    def observe(self, observations: np.ndarray, rewards: np.ndarray) -> None:
        """Merge a batch into the moments (Chan, Golub and LeVeque's pairwise rule)."""
        added, mean = len(observations), observations.mean(axis=0)
        shift, total = mean - self.mean, self.count + added
        self.squared_deviations += np.square(observations - mean).sum(axis=0)
        self.squared_deviations += np.square(shift) * (self.count * added / total)
        self.mean += shift * (added / total)
        self.count = total
        self.low = np.minimum(self.low, observations.min(axis=0))
        self.high = np.maximum(self.high, observations.max(axis=0))
        self.total_reward += float(rewards.sum())
        self.total_reward_size += float(np.abs(rewards).sum())

    def span_rewards(self, threshold: float | None, episodes: int) -> None:
        """c = span / (threshold − the mean return so far), set once. Else span / |that return|."""
        if self.config.reward_span and not self.is_spanned:
            untrained = self.total_reward / episodes
            goal = threshold if threshold is not None and threshold > untrained else 0.0
            gap = abs(goal - untrained)
            self.reward_scale = self.config.reward_span / gap if gap else 1.0
            self.is_spanned = True

    def refresh(self) -> None:
        if self.config.observations:
            # Rounded as the replay will round it, so that acting and learning see the same input.
            self.centre = torch.tensor(self.mean, dtype=self.layout.dtype).double().numpy()
            std = np.sqrt(self.squared_deviations / max(self.count, 1))
            # A component that has never varied is hidden: its first change could be of any size.
            limits = torch.finfo(self.layout.dtype)
            rounding = ROUNDING_ULPS * limits.eps * np.abs(self.mean)
            varies = (self.high - self.low > rounding) & (std > limits.tiny)
            self.scale = np.divide(1, std, out=np.zeros_like(std), where=varies)
        if self.config.reward_size and self.total_reward_size:
            self.reward_scale = self.config.reward_size * self.count / self.total_reward_size
        self.build_row_scaling()

    def build_row_scaling(self) -> None:
        actions = self.layout.action_size
        centre = np.concatenate([self.centre, self.centre, np.zeros(actions + 2)])
        scale = np.concatenate([self.scale, self.scale, np.ones(actions), [self.reward_scale, 1]])
        self.row_centre = torch.tensor(centre, dtype=self.layout.dtype)
        self.row_scale = torch.tensor(scale, dtype=self.layout.dtype)

    def apply(self, rows: Tensor) -> Transitions:
        """Scale raw rows, in place."""
        if self.config.observations or self.reward_scale != 1:
            rows.sub_(self.row_centre.to(rows.device)).mul_(self.row_scale.to(rows.device))
        return self.layout.split(rows.float())

    def operation(self) -> Operation:
        """The same scaling of observations, as a policy's first operation."""
        return Operation("affine", (self.centre, self.scale))

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: torch.tensor(getattr(self, name)) for name in ARRAYS}
        return arrays | {name: getattr(self, name) for name in NUMBERS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value.cpu().numpy().copy() if name in ARRAYS else value)
        self.build_row_scaling()
