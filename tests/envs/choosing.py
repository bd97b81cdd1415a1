"""Environments that raise on a masked action, or on one outside a nested space."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

MIXED = Dict(
    on=Discrete(3, start=-1),
    power=Box(0, 100, (2,)),
    rest=Tuple([MultiBinary(2), Box(1, 9, (1,), np.int32)]),
)


class Masked(gymnasium.Env):
    """Two choices, of 3 and 2 options. A higher option pays more."""

    action_space = MultiDiscrete([3, 2], start=[1, 0])

    def __init__(self, source="info", fixed=None):
        self.source, self.fixed, self.observation_space = source, fixed, Box(0, 1, (2,))
        if source == "key":
            self.observation_space = Dict(action_mask=MultiBinary(5), x=self.observation_space)
        if source == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def draw(self):
        rng = self.np_random
        self.mask, x = rng.integers(2, size=5, dtype=np.int8), rng.random(2, np.float32)
        self.mask[[rng.integers(3), 3 + rng.integers(2)]] = 1
        self.mask = self.mask if self.fixed is None else np.int8(self.fixed)
        info = {"action_mask": (self.mask[:3], self.mask[3:])} if self.source == "info" else {}
        return {"action_mask": self.mask, "x": x} if self.source == "key" else x, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.draw()

    def step(self, action):
        assert self.mask[[action[0] - 1, 3 + action[1]]].all(), "a masked action"
        self.age += 1
        observation, info = self.draw()
        return observation, float(action.sum()), False, self.age == 20, info


class Room(gymnasium.Env):
    """One state, with the same reward for its three allowed options."""

    observation_space, action_space = Discrete(1), Discrete(4)

    def __init__(self, reward=-1):
        self.reward = reward

    def action_masks(self):
        return [1, 1, 0, 1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        assert action != 2, "a masked action"
        self.age += 1
        return 0, float(self.reward), False, self.age == 30, {}


class Mixed(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (2,)), MIXED

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(2, np.float32), {}

    def step(self, action):
        assert MIXED.contains(action)
        assert isinstance(action["rest"], tuple)
        reward, self.age = float(action["on"] * action["power"][0]), self.age + 1
        action["power"][:] = -1  # as a simulator may
        return self.np_random.random(2, np.float32), reward, False, self.age == 20, {}


def steady(observation):
    return {"on": 1, "power": [50, 500], "rest": ([0, 1], 4)}
