"""The networks of DelayDDPG's author: a dense trunk, and dropout at a rate drawn for each pass."""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.intel_ac.network import DenseTrunk

MOST_DROPPED = 0.5


class DrawnDropout(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        kept = 1 - MOST_DROPPED * torch.rand(())
        return x * ((torch.rand_like(x) < kept) / kept)


class Actor(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        first, last = nn.Linear(inputs, width), nn.Linear(4 * width, outputs)
        super().__init__(first, nn.Hardswish(), DenseTrunk(width), DrawnDropout(), last)


class Critic(nn.Module):
    def __init__(self, observations: int, actions: int, width: int) -> None:
        super().__init__()
        self.layers = Actor(observations + actions, 1, width)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.layers(torch.cat([observations, actions], dim=1))
