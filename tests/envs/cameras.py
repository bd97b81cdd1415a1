"""Environments that are seen through images."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


def image(*shape):
    return Box(0, 255, shape, np.uint8)


class Dot(gymnasium.Env):
    """Push a red dot to the middle of a camera's view. With `parts`, it has a map and a clock."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, parts=False, shape=(33, 40, 3)):
        self.parts, self.observation_space = parts, image(*shape)
        if parts:
            self.observation_space = Dict(
                camera=self.observation_space, clock=Box(0, 20, (1,)), map=image(3, 9, 10)
            )

    def observed(self):
        space = self.observation_space["camera"] if self.parts else self.observation_space
        camera = self.np_random.integers(20, size=space.shape, dtype=np.uint8)
        column = round(18 + 16 * self.place)
        camera[12:20, column : column + 4, 0] = 255
        if not self.parts:
            return camera
        chart = self.np_random.integers(256, size=(3, 9, 10), dtype=np.uint8)
        return {"camera": camera, "clock": np.float32([self.steps]), "map": chart}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, 1), 0
        return self.observed(), {}

    def step(self, action):
        self.place, self.steps = np.clip(self.place + 0.3 * action[0], -1, 1), self.steps + 1
        return self.observed(), -abs(self.place), False, self.steps == 10, {}


class MaskedDot(Dot):
    """It moves left, stays or moves right, but may not move right at every third step."""

    action_space = Discrete(3)

    def action_masks(self):
        return [True, True, self.steps % 3 > 0]

    def step(self, action):
        assert self.action_masks()[action]
        return super().step([action - 1])
