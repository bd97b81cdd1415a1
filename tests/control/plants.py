"""Small plants on which a high return can come from a controller that nobody would install."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Heater(gymnasium.Env):
    """Pays for power, from 0 to 10 kW, as if more were always better. Above 6 it is too hot."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def observe(self):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32)

    def step(self, action):
        self.steps, power = self.steps + 1, float(action[0])
        info = {"power": power, "alarms": {"too_hot": power > 6}, "one": 1}
        return self.observe(), power, False, self.steps == 10, info


class Fuse(Heater):
    """Every step costs, less so on more power. Above 8 kW the fuse blows, and that is the end."""

    def step(self, action):
        observation, power, _, truncated, info = super().step(action)
        return observation, power / 20 - 1, power > 8, truncated, info


class Tank(gymnasium.Env):
    """A level that follows the valve, and a leak that is not observed."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(-2, 2, (1,))

    def __init__(self, leak=0.0, length=20):
        self.leak, self.length = leak, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.steps = (options or {}).get("level", 0.0), 0
        self.wanted = self.np_random.uniform(-1, 1)
        return np.float32([self.level, self.wanted]), {}

    def step(self, action):
        self.level += 0.5 * (float(action[0]) - self.leak - self.level)
        self.steps, error = self.steps + 1, abs(self.level - self.wanted)
        info = {"leak": self.leak, "error": error}
        return np.float32([self.level, self.wanted]), -error, False, self.steps == self.length, info


def open_loop(observation):
    return observation[1:]


class Alternating:
    def __init__(self):
        self.valve = 1.5

    def __call__(self, observation):
        self.valve = -self.valve
        return [self.valve]


def valve_times_level(observation, action, info):
    return action[0] * observation[0]


class Leaking(gymnasium.Wrapper):
    """It sets an attribute of what it is given, as if that were the plant."""

    def __init__(self, env):
        super().__init__(env)
        env.leak = 1.5


def limited_tank(steps=20, leak=0):
    if leak == 2:
        raise RuntimeError("it does not build")
    return gymnasium.wrappers.TimeLimit(Tank(leak, length=None), steps)


class Interlocked(Tank):
    """It fails at once if the valve is above -0.3 while the level is above 0.2."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed, options={"level": 0.5})

    def step(self, action):
        assert np.float32(self.level) <= np.float32(0.2) or float(action[0]) <= -0.3, "violation"
        return super().step(action)


class Counting:
    """Its action shows how often it has been asked."""

    calls = 0

    def __call__(self, observation):
        self.calls += 1
        return [-0.3 - self.calls / 100]


class Cliff(Heater):
    """The best power is 9 kW. Past a reading of `edge` it is 0.5, which the actor must find."""

    def __init__(self, edge=0.6):
        self.edge = edge

    def observe(self):
        self.shown = super().observe()
        return self.shown

    def step(self, action):
        best = 0.5 if self.shown[0] > self.edge else 9
        observation, power, *rest = super().step(action)
        return observation, -abs(power - best), *rest


class Raised(gymnasium.ActionWrapper):
    def action(self, action):
        return action + 0.3


class RaisedInPlace(gymnasium.Wrapper):
    def step(self, action):
        action += 0.3
        return self.env.step(action)


class Bounded(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = env.unwrapped.action_space
