"""A critic of your own: a residual block, as SimBa has (Lee et al. 2025).

python train.py env.id=Pendulum-v1 network.critic.name=examples.residual_critic:ResidualCritic
"""

import torch
from torch import nn


class ResidualCritic(nn.Module):
    def __init__(self, observation_size: int, action_size: int, width: int = 128):
        super().__init__()
        self.first = nn.Linear(observation_size + action_size, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width))
        self.last = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, observations, actions):
        x = self.first(torch.cat([observations, actions], dim=1))
        return self.last(x + self.block(x))
