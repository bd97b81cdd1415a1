"""One task, behind many kinds of spaces: see a cue, 0 or 1, and give the action for it."""

import enum

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

# A space, and the best action for each cue.
ACTIONS = {
    "box": (Box(-1, 1, (1,)), [[-0.5], [0.5]]),
    "scalar": (Box(-1, 1, ()), [-0.5, 0.5]),
    "matrix": (Box(0, 1, (2, 2), np.float64), [[[0.2, 0.8], [0.8, 0.2]], [[0.8, 0.2], [0.2, 0.8]]]),
    "unequal bounds": (
        Box(np.float32([1e-4, -2e6]), np.float32([3e-4, 5e5])),
        [[1.4e-4, 0], [2.6e-4, -1.5e6]],
    ),
    "integer": (Box(3, 7, (1,), np.int16), [[7], [4]]),
    "discrete": (Discrete(3, start=-5), [-3, -5]),
    "multi-discrete": (MultiDiscrete([3, 2], start=[10, -1]), [[12, -1], [10, 0]]),
    "multi-binary": (MultiBinary(3), [[1, 0, 1], [0, 1, 1]]),
}
# A space, and the observation of each cue.
OBSERVATIONS = {
    "box": (Box(-1, 1, (1,)), [np.float32([-1]), np.float32([1])]),
    "discrete": (Discrete(4, start=7), [8, 10]),
    "bytes": (Box(0, 255, (2, 2), np.uint8), np.uint8([[[0, 9], [9, 9]], [[255, 9], [9, 9]]])),
    "booleans": (Box(0, 1, (1,), np.bool_), np.array([[False], [True]])),
    "pascals": (Box(0, np.inf, (1,), np.float64), [[1e9], [1e9 + 0.01]]),
    "nanometres": (Box(0, 1, (1,)), np.float32([[1e-9], [2e-9]])),
    "constant parts": (Box(-np.inf, np.inf, (3,)), np.float32([[0.1, 0, 7e8], [0.1, 1, 7e8]])),
    "nested": (
        Dict(a=Tuple([Discrete(2), MultiBinary(2)]), b=MultiDiscrete([2, 3])),
        [{"a": (0, [0, 1]), "b": [1, 0]}, {"a": (0, [0, 1]), "b": [1, 2]}],
    ),
}
REWARDS = {
    "float": (1, float),
    "huge": (1e9, float),
    "tiny": (1e-9, float),
    "array": (1, lambda reward: np.array([reward], np.float32)),
}


class Cue(gymnasium.Env):
    """A step's reward is 0 at best, and -0.5 or less on average for any action blind to the cue."""

    def __init__(self, actions="box", observations="box", rewards="float", length=10, reuse=False):
        self.action_space, self.best = ACTIONS[actions]
        self.observation_space, self.shown = OBSERVATIONS[observations]
        self.reward_size, self.reward_type = REWARDS[rewards]
        self.length = length
        self.buffer = np.zeros(1, np.float32) if reuse else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.next_cue(), {}

    def next_cue(self):
        self.cue = int(self.np_random.integers(2))
        if self.buffer is None:
            return self.shown[self.cue]
        self.buffer[:] = self.shown[self.cue]
        return self.buffer

    def step(self, action):
        space = self.action_space
        assert space.contains(action), action
        assert action.dtype == space.dtype
        gap = np.abs(np.subtract(*self.best)).astype(float)
        misses = np.abs(action - np.array(self.best[self.cue])) / np.where(gap, gap, 1)
        error = np.sum(misses) / np.count_nonzero(gap)
        self.steps += 1
        reward = self.reward_type(-error * self.reward_size / self.length)
        # The step's number is not observed, so the end of a longer episode is a time limit.
        return self.next_cue(), reward, self.length == 1, self.steps == self.length, {}


class Zone(enum.Enum):
    NORTH = 1


class Shaped(gymnasium.Env):
    """Environments that are refused."""

    action_space = Box(-1, 1, (1,))
    observation_space = Box(-1, 1, (1,))

    def __init__(self, flaw):
        largest = np.finfo(np.float32).max
        self.flaw = flaw
        self.action_space = {
            "infinite": Box(-np.inf, np.inf, (1,)),
            "largest": Box(-largest, largest, (1,)),
            "text actions": Dict(a=gymnasium.spaces.Text(2)),
        }.get(flaw, self.action_space)
        if key := {"tuple keys": ("zone", 1), "enum keys": Zone.NORTH}.get(flaw):
            self.observation_space = Dict({key: self.observation_space})
        if flaw == "image":
            self.observation_space = Dict(camera=Box(0, 1, (64, 64, 3)))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1) if self.flaw == "old reset" else (np.zeros(1), {})

    def step(self, action):
        return np.zeros(1), 0.0, False, {}


def old_step_in_a_wrapper():
    return gymnasium.wrappers.TimeLimit(Shaped("old step"), 10)


class NotGymnasium:
    def reset(self):
        return [0.0]


def zoned():
    space = Dict({("zone", 1): Cue().observation_space})
    return gymnasium.wrappers.TransformObservation(Cue(), lambda seen: {("zone", 1): seen}, space)
