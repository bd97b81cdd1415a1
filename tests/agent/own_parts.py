"""Parts as a researcher would write them."""

import numpy as np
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


def softmax_actor(observation_size, action_size):
    return nn.Sequential(nn.Linear(observation_size, action_size), nn.Softmax(-1))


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


class FadingNoise:
    def __init__(self, action_size, rng):
        self.rng, self.sigmas = rng, np.ones(action_size)

    def reset(self):
        self.sigmas = self.sigmas * 0.8

    def sample(self):
        return self.rng.normal(0, self.sigmas)

    def state_dict(self):
        return {"sigmas": self.sigmas}

    def load_state_dict(self, state):
        self.sigmas = state["sigmas"]


def unaveraged_loss():
    return lambda values, targets: (values - targets) ** 2


def failing_target():
    return lambda batch, networks: 1 / 0


def partly_frozen_actor(observation_size, action_size):
    features = nn.Linear(observation_size, 16).requires_grad_(False)
    return nn.Sequential(features, nn.ReLU(), nn.Linear(16, action_size))


def always_half():
    return lambda batch, actor, critics: (actor(batch.observations).tanh() - 0.5).square().mean()


class Expectile:
    """It builds on the categorical head's own loss."""

    def __call__(self, values, targets, cross_entropy):
        return (torch.where(targets > values, 0.3, 0.7) * cross_entropy).mean(dim=1)


class NegativeCritic(DropoutCritic):
    def forward(self, observations, actions):
        return -nn.functional.softplus(super().forward(observations, actions))


class CountingLoss:
    calls = 0

    def __call__(self, values, targets):
        self.calls += 1
        return (values - targets).square().mean(dim=1)


class IndexingCritic(DropoutCritic):
    def forward(self, observations, actions):
        return super().forward(observations, actions)[:, 0]
