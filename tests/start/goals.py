"""Environments with goals."""

import gymnasium
import numpy as np
from gymnasium import spaces

NEAR, EFFORT = 0.15, 0.1


class Point(gymnasium.Env):
    """Walk to a goal. Its reward needs `info`, and it changes its arrays in place."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (2,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def __init__(self, stops=False, is_fixed=False):
        self.stops, self.is_fixed = stops, is_fixed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        self.goal[:] = 0.5 if self.is_fixed else self.goal
        self.steps = 0
        return self.seen(), {}

    def seen(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def step(self, action):
        self.place += 0.2 * action
        self.steps += 1
        is_near = np.linalg.norm(self.place - self.goal) < NEAR
        info = {"is_success": is_near, "push": abs(action[0]), "mood": "fine"}
        reward = self.compute_reward(self.place, self.goal, info) - EFFORT * abs(action[1])
        return self.seen(), reward, bool(self.stops and is_near), self.steps == 20, info

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) >= NEAR) - EFFORT * info["push"]


class Declared(Point):
    def compute_terminated(self, achieved, desired, info):
        return self.stops and np.linalg.norm(achieved - desired) < NEAR


class Batched(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(Point())

    def compute_reward(self, achieved, desired, infos):
        pushes = np.array([info["push"] for info in infos])
        return -1.0 * (np.linalg.norm(achieved - desired, axis=1) >= NEAR) - EFFORT * pushes


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Tenth(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward / 10, *rest


class Stretched(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return {key: 2 * each for key, each in observation.items()}


class Bits(gymnasium.Env):
    """The hindsight paper's task: chance seldom finds the goal."""

    action_space = spaces.Discrete(8)
    observation_space = spaces.Dict(
        {key: spaces.MultiBinary(8) for key in ("achieved_goal", "desired_goal")}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.bits, self.goal), self.steps = self.np_random.integers(2, size=(2, 8)), 0
        return {"achieved_goal": self.bits, "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.bits, self.goal, {})
        seen = {"achieved_goal": self.bits, "desired_goal": self.goal}
        return seen, reward, reward == 1, self.steps == 12, {"is_success": reward == 1}

    def compute_reward(self, achieved, desired, info):
        return float((achieved == desired).all())
