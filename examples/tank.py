"""A water tank: hold the level at 1 m while the demand changes."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Tank(gymnasium.Env):
    observation_space = spaces.Box(0, 5, (2,))  # the level in m, and the demand in L/s
    action_space = spaces.Box(0, 4, (1,))  # the inflow in L/s

    def __init__(self, area=1.0):
        self.area = area

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # seeds self.np_random
        self.level = self.np_random.uniform(0.5, 1.3)
        self.demand = self.np_random.uniform(1, 3)
        return np.float32([self.level, self.demand]), {}

    def step(self, action):
        change = 0.1 * (action[0] - self.demand) / self.area
        self.level = float(np.clip(self.level + change, 0, 5))
        if self.np_random.random() < 0.05:
            self.demand = self.np_random.uniform(1, 3)
        reward = -abs(self.level - 1)
        info = {"level": self.level}
        return np.float32([self.level, self.demand]), reward, False, False, info


class PI:
    """The controller in use today. A new one is built for each episode."""

    def __init__(self):
        self.integral = 2.0

    def __call__(self, observation):
        error = 1 - observation[0]
        self.integral = np.clip(self.integral + error, 0, 4)
        return [self.integral + 6 * error]
