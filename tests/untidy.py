"""Simulators with the habits of real ones, named in configs as `tests.untidy:Name`."""

import ctypes
import os
import random
import signal
import subprocess
import tempfile
import time

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


class Echo(gymnasium.Env):
    """Repeat the number shown, 20 times. That pays 0, and ignoring it -6.7."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-1, 1, (1,))
    length = 20

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.on_reset()
        return self.show_next(), {}

    def step(self, action):
        self.steps += 1
        reward = self.bonus() - (float(action[0]) - self.wanted) ** 2
        return self.show_next(), reward, False, self.steps >= self.length, {}

    def show_next(self):
        self.wanted = self.next_number()
        return np.float32([self.wanted])

    def next_number(self):
        return self.np_random.uniform(-1, 1)

    def on_reset(self):
        pass

    def bonus(self):
        return 0.0


def echo(observation):
    return observation


class SharedClock(Echo):
    """All instances count on one clock. No episode beats -20."""

    clock = 0
    steps = property(lambda _: SharedClock.clock, lambda _, n: setattr(SharedClock, "clock", n))

    def bonus(self):
        return -1.0


class OwnWeather(Echo):
    def __init__(self):
        self.weather = np.random.default_rng(7)

    def on_reset(self):
        self.today = self.weather.normal(0, 0.1)

    def bonus(self):
        return self.today


class Widening(Echo):
    """An instance's first episodes are trivial."""

    episodes = 0

    def on_reset(self):
        self.episodes += 1

    def next_number(self):
        return super().next_number() * min(1, self.episodes / 60)


class GlobalDraws(Echo):
    def next_number(self):
        return np.random.uniform(-0.5, 0.5) + random.uniform(-0.5, 0.5)  # noqa: NPY002


class Lottery(Echo):
    """Its true mean is 67, and most short runs of episodes score 100."""

    length = 1

    def bonus(self):
        return -1000.0 if self.np_random.random() < 0.03 else 100.0


class Seasons(Echo):
    """It ends by itself, long after 10,000 steps. Only its last part costs anything."""

    length = 12_000

    def next_number(self):
        return 0.0

    def bonus(self):
        return -1.0 * (self.steps > 11_000)


class AutoReset(Echo):
    """It shows its step's number, and begins the next episode by itself."""

    def next_number(self):
        return self.steps

    def step(self, action):
        observation, *outcome, truncated, info = super().step(action)
        if truncated:
            info, observation = {"final_obs": observation}, self.reset()[0]
        return observation, *outcome, truncated, info


class Derated(Echo):
    def on_reset(self):
        limit = np.float32(self.np_random.uniform(0.3, 0.9))
        self.action_space = spaces.Box(-limit, limit, (1,))

    def step(self, action):
        assert self.action_space.contains(action)
        return super().step(action)


class Shortcut(gymnasium.Env):
    """Action 0 pays 0. Action 1 pays 1, but one time in 100 it costs 300."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        reward = action * (-300.0 if self.np_random.random() < 0.01 else 1.0)
        return self.np_random.integers(2), reward, False, self.steps == 600, {}


class LooseWire(Echo):
    def show_next(self):
        shown = super().show_next()
        return np.float32([9999]) if self.np_random.random() < 0.004 else shown


class OutlierPenalty(Echo):
    def bonus(self):
        return -1e6 * (self.np_random.random() < 0.01)


class OutlierReward(Echo):
    def bonus(self):
        return 1e6 * (self.np_random.random() < 0.01)


class NarrowPeak(Echo):
    """Its reward falls off smoothly, to next to nothing, as DeepMind Control's do."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.exp(-200 * np.sqrt(-reward)), *rest


class SeldomPaid(Echo):
    """Pays 1 on every 32nd step, and else nothing."""

    count = 0

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.count += 1
        return observation, float(self.count % 32 == 0), *rest


class Brittle(Echo):
    """One episode in ten fails, as its seed decides."""

    def __init__(self, how):
        self.how = how

    def on_reset(self):
        self.fails = self.np_random.random() < 0.1

    def bonus(self):
        if self.fails and self.steps == 7:
            return np.nan if self.how == "nan" else 1 / 0
        return 0.0


class Wandering(Echo):
    """It works in a folder of its own, and needs to be there."""

    def __init__(self):
        os.chdir(tempfile.mkdtemp(dir="."))
        self.folder = os.getcwd()

    def bonus(self):
        assert os.getcwd() == self.folder
        return 0.0


class Wide(Echo):
    observation_space = spaces.Box(-1, 1, (10_000,))

    def show_next(self):
        return np.repeat(super().show_next(), 10_000)


class RunningCentre(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.running_mean = 0.0

    def observation(self, observation):
        self.running_mean += 0.1 * (observation - self.running_mean)
        return observation - self.running_mean


def with_normalised_observations():
    return wrappers.TimeLimit(wrappers.NormalizeObservation(Echo()), 20)


def with_normalised_rewards():
    return wrappers.NormalizeReward(Echo())


def with_doubled_observations():
    return wrappers.TransformObservation(Echo(), lambda seen: 2 * seen, None)


class TwoScenarios(Echo):
    """Every other episode pays 1 a step, whatever the seed."""

    episodes = 0

    def on_reset(self):
        self.episodes += 1

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.episodes % 2, *rest


class RareGust(Echo):
    """From a generator of its own, in one episode of ten."""

    def __init__(self):
        self.wind = np.random.default_rng(1)

    def on_reset(self):
        self.is_gusty = self.wind.random() < 0.1

    def bonus(self):
        return -10.0 * self.is_gusty


class ByLargest(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.top = 1e-6

    def reward(self, reward):
        self.top = max(self.top, abs(reward))
        return reward / (self.top + 10)


class RandomNoiseLevel(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rng, self.noise_std = np.random.default_rng(0), 0.0

    def observation(self, observation):
        self.noise_std = self.rng.uniform(0, 0.1)
        return observation + np.float32(self.rng.normal(0, self.noise_std))


class HoldsAnother(Echo):
    def __init__(self):
        self.inner = wrappers.NormalizeReward(Echo())


class Reporting(Echo):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"terminal_observation": "time is up"}


class GivesUp(Echo):
    """In its seventh episode, the check before training included."""

    episodes = 0

    def __init__(self, how):
        self.how = how
        if how == "rebuild" and GivesUp.episodes == 6:
            raise ConnectionError("no licence")

    def on_reset(self):
        GivesUp.episodes += 1
        if GivesUp.episodes == 7 and self.how == "bounds":
            self.action_space = spaces.Box(-0.5, 0.5, (1,))
        elif GivesUp.episodes == 7:
            raise SystemExit if self.how == "exit" else ConnectionError

    def close(self):
        if self.how == "close":
            raise ConnectionError("not connected")


class FailsOnSomeSeeds(Echo):
    def reset(self, *, seed=None, options=None):
        assert seed % 50
        return super().reset(seed=seed)


class SharesTheGauge(gymnasium.RewardWrapper):
    """It reads an array that the simulator writes."""

    def __init__(self, env):
        super().__init__(env)
        self.gauge = env.unwrapped.gauge

    def reward(self, reward):
        return self.gauge[0]


class Gauged(Echo):
    def __init__(self):
        self.gauge = np.zeros(1)

    def bonus(self):
        self.gauge[0] = self.steps + self.wanted / 1e6
        return 0.0


class Crashing(Echo):
    """Its seed decides whether an episode fails, and at which step; 0 is the reset."""

    def __init__(self, how="segfault", share=0.15, length=20):
        self.how, self.share, self.length = how, share, length

    def on_reset(self):
        draw = np.random.default_rng([self.np_random_seed, 1])
        self.fails_at = draw.integers(20) if draw.random() < self.share else None
        self.bonus()

    def bonus(self):
        if self.steps == self.fails_at:
            if self.how == "segfault":
                ctypes.string_at(0)
            if self.how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.how == "hang":
                ctypes.PyDLL(None).sleep(600)  # with the GIL held
            if self.how == "wait":
                time.sleep(1)
                return 0.0
            raise ArithmeticError("no convergence")
        return 0.0


class WithServer(Echo):
    """Starts a process of its own, and hangs in its third episode. Leaves its ids in `pids`."""

    episodes = 0

    def __init__(self):
        self.server = subprocess.Popen(["sleep", "600"])
        with open("pids", "a") as file:
            print(os.getpid(), self.server.pid, file=file)

    def on_reset(self):
        self.episodes += 1
        if self.episodes == 3 and os.path.exists("hang"):
            open("hanging", "w").close()
            ctypes.PyDLL(None).sleep(600)


class Slow(Echo):
    def __init__(self, length=20, seconds=0.005):
        self.length, self.seconds = length, seconds

    def bonus(self):
        time.sleep(self.seconds)
        return 0.0


class Scripted(Echo):
    """Every seed gives one episode."""

    def next_number(self):
        return np.sin(self.steps)


class HatesStillness(Echo):
    """It fails under an untrained policy without noise. Each close adds a line to `closed`."""

    def on_reset(self):
        self.largest = 0

    def step(self, action):
        self.largest = max(self.largest, abs(action[0]))
        if self.steps == 15 and self.largest < 0.1:
            raise ArithmeticError("stalled")
        return super().step(action)

    def close(self):
        with open("closed", "a") as file:
            print(file=file)


class BusyLicence(Crashing):
    """The second process that builds it is turned away."""

    def __init__(self):
        super().__init__("raise", 0.5)
        with open("builders", "a+") as file:
            print(os.getpid(), file=file)
            file.seek(0)
            if len(set(file)) == 2:
                raise RuntimeError("the licence is busy")


class WearsOut(Echo):
    """An instance raises in its fourth episode."""

    episodes = 0

    def on_reset(self):
        self.episodes += 1

    def bonus(self):
        return 0 / (4 - self.episodes)
