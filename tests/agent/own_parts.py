"""Parts as a researcher would write them."""

import torch
from torch import nn

from ddpg_lightning import Replay


class DenseActor(nn.Module):
    def __init__(self, observation_size, action_size, width=16):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(observation_size, width), nn.LayerNorm(width))
        self.second = nn.Linear(width, width)
        self.last = nn.Linear(2 * width, action_size)

    def forward(self, observations):
        x = torch.relu(self.first(observations))
        return self.last(torch.cat([x, nn.functional.hardswish(self.second(x))], dim=-1))


def gelu_actor(observation_size, action_size):
    return nn.Sequential(nn.Linear(observation_size, 4), nn.GELU(), nn.Linear(4, action_size))


class DropoutCritic(nn.Module):
    def __init__(self, observation_size, action_size):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(observation_size + action_size, 32),
            nn.GELU(),
            nn.Dropout(0.01),
            nn.Linear(32, 1),
        )

    def forward(self, observations, actions):
        return self.layers(torch.cat([observations, actions], dim=1))


class PowerLoss:
    def __init__(self, power):
        self.power = power

    def __call__(self, values, targets):
        return (values - targets).abs().pow(self.power).mean(dim=1)


class NewestOnly(Replay):
    def __init__(self, layout, capacity, rng, window):
        super().__init__(layout, capacity, rng)
        self.window = window

    def draw(self, count):
        return self.rng.integers(max(0, len(self) - self.window), len(self), size=count)


class Constant:
    def __init__(self, value, columns=None):
        self.value, self.columns = value, columns

    def __call__(self, batch, networks):
        shape = [len(batch.rewards), self.columns] if self.columns else [len(batch.rewards)]
        return torch.full(shape, float(self.value))
