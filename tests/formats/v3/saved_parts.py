"""The user's code that the runs beside this file were trained with. Never change it."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


class Tank(gymnasium.Env):
    """Bring a level to its set point, in 10 steps."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, gain=0.2):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.level, self.wanted), self.steps = self.np_random.uniform(-1, 1, 2), 0
        return np.float32([self.level, self.wanted]), {}

    def step(self, action):
        self.level += self.gain * float(action[0])
        self.steps += 1
        seen, info = np.float32([self.level, self.wanted]), {"flow": abs(float(action[0]))}
        return seen, -abs(self.level - self.wanted), False, self.steps == 10, info


def controller(observation):
    return np.clip(observation[1:] - observation[:1], -1, 1)


class Point(gymnasium.Env):
    """Walk to a goal, which ends the episode."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (2,)) for key in ("achieved_goal", "desired_goal")}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.place, self.goal), self.steps = self.np_random.uniform(-1, 1, (2, 2)), 0
        return self.seen(), {}

    def seen(self):
        return {"achieved_goal": np.float32(self.place), "desired_goal": np.float32(self.goal)}

    def step(self, action):
        self.place, self.steps = self.place + 0.3 * action, self.steps + 1
        reward = self.compute_reward(self.place, self.goal, {})
        return self.seen(), reward, reward == 0, self.steps == 10, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) > 0.4)


def actor(observation_size, action_size):
    return nn.Sequential(nn.Linear(observation_size, 6), nn.ReLU(), nn.Linear(6, action_size))


class Critic(nn.Module):
    def __init__(self, observation_size, action_size, width):
        super().__init__()
        self.first = nn.Linear(observation_size + action_size, width)
        self.last = nn.Linear(width, 1)

    def forward(self, observations, actions):
        return self.last(self.first(torch.cat([observations, actions], dim=1)).tanh())
