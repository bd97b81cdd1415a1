"""Simulators on which a careless evaluation makes a false claim."""

import ctypes

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.untidy import Echo


class CompiledRuin(Echo):
    """All episodes look alike, but C's generator ruins one in 20. The true mean is below -45."""

    length, library = 1, ctypes.CDLL(None)

    def next_number(self):
        return 0.0

    def bonus(self):
        return -1000.0 if self.library.rand() % 20 == 0 else 5.0


class RuinInTraining(Echo):
    """Each episode pays 5, but an instance's second pays `ruin`. The first is the check's."""

    length, episodes = 1, 0

    def __init__(self, ruin=5.0):
        self.ruin = ruin

    def on_reset(self):
        self.episodes += 1

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.ruin if self.episodes == 2 else 5.0, *rest


class Harbour(Echo):
    """Half of the seeds dock, and say so. The rest time out, with no flag and no fee."""

    length = 2

    def __init__(self, key="is_success"):
        self.key = key

    def step(self, action):
        *outcome, is_over, _ = super().step(action)
        docks = is_over and self.np_random_seed // 2 % 2 == 0
        return *outcome, is_over, {self.key: True, "fee": 1.0} if docks else {}


class Gusty(Echo):
    """One episode in six tilts to 50, and the rest to 10."""

    length = 2

    def on_reset(self):
        self.tilt = 50.0 if self.np_random_seed // 2 % 6 == 0 else 10.0

    def step(self, action):
        tilt = self.tilt * (self.steps == 0)
        return *super().step(action)[:4], {"tilt": tilt, "clearance": 60 - tilt}


class Warehouse(gymnasium.Env):
    """`reset` forgets the orders in transit. Each unit that arrives pays 1."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(1, 3, (1,))

    def __init__(self):
        self.in_transit = [0.0] * 100

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps += 1
        self.in_transit.append(float(action[0]) - 1)
        return np.float32([0]), self.in_transit.pop(0), False, self.steps == 5, {}


def never_order(observation):
    return np.float32([1])


class OneGlitch(Echo):
    """Only once, an episode on a held-out instance gets 1,000 more."""

    has_paid = False

    def __init__(self, held_out=False):
        self.held_out = held_out

    def bonus(self):
        is_due = self.held_out and not OneGlitch.has_paid
        OneGlitch.has_paid |= is_due
        return 1000.0 * is_due


class EndsOnTime(Echo):
    def step(self, action):
        observation, reward, _, is_over, info = super().step(action)
        return observation, reward, is_over, False, info


class NoOptions(Echo):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class BadStep(Echo):
    def bonus(self):
        if self.np_random_seed > 100:  # past the check before training
            raise ValueError("the job is not ready")
        return 0.0


class OnePort(Echo):
    """It connects on its first reset, and only one instance can."""

    holder = None

    def on_reset(self):
        if OnePort.holder not in (None, self):
            raise OSError("address already in use")
        OnePort.holder = self

    def close(self):
        if OnePort.holder is self:
            OnePort.holder = None


class Halved(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation / 2
