"""Transitions: as one row of numbers in the replay, and as named tensors for the agent."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Transitions(NamedTuple):
    """In a block, each tensor's leading axes are [updates, batch]; elsewhere, [N]."""

    observations: Tensor
    next_observations: Tensor
    actions: Tensor
    rewards: Tensor  # summed over the n steps
    discounts: Tensor  # γ^n, or 0 after a termination

    def flatten(self) -> "Transitions":
        return Transitions(*(tensor.flatten(0, 1) for tensor in self))


@dataclass(frozen=True)
class RowLayout:
    """A row holds the fields of Transitions side by side, in order."""

    observation_size: int
    action_size: int
    dtype: torch.dtype = torch.float32

    @property
    def width(self) -> int:
        return 2 * self.observation_size + self.action_size + 2

    def split(self, rows: Tensor) -> Transitions:
        sizes = [self.observation_size, self.observation_size, self.action_size, 1, 1]
        observations, next_observations, actions, rewards, discounts = rows.split_with_sizes(
            sizes, dim=-1
        )
        return Transitions(
            observations, next_observations, actions, rewards.squeeze(-1), discounts.squeeze(-1)
        )
