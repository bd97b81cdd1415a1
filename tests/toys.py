"""Small environments, named in configs as `tests.toys:Name`."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    """Steer a point to 0 in 20 steps. Standing still returns -10, and the best play about -0.6."""

    observation_space = spaces.Box(-5, 5, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=20):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.position = 0, self.np_random.uniform(-1, 1)
        return np.array([self.position], np.float32), {}

    def step(self, action):
        self.steps += 1
        self.position = min(2.0, max(-2.0, self.position + 0.2 * float(action[0])))
        observation = np.array([self.position], np.float32)
        return observation, -abs(self.position), False, self.steps == self.length, {}


class Dials(gymnasium.Env):
    """Set three dials as shown, 10 times. Nothing carries over, so only precision counts."""

    observation_space = action_space = spaces.Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show_next(), {}

    def step(self, action):
        self.steps += 1
        reward = -float(np.sum((action - self.shown) ** 2))
        return self.show_next(), reward, False, self.steps == 10, {}

    def show_next(self):
        self.shown = self.np_random.uniform(-0.8, 0.8, 3).astype(np.float32)
        return self.shown


class Drifting(Reach):
    """Reach, with the point thrown elsewhere every 20 steps, and no end of its own."""

    def __init__(self):
        super().__init__(length=None)

    def step(self, action):
        if self.steps % 20 == 19:
            self.position = self.np_random.uniform(-1, 1)
        return super().step(action)


class Licensed(Reach):
    """A simulator of which only one may be open."""

    open_now = 0

    def __init__(self):
        super().__init__()
        if Licensed.open_now:
            raise RuntimeError("the licence is in use")
        Licensed.open_now += 1

    def close(self):
        Licensed.open_now -= 1


class Counter(gymnasium.Env):
    """Observes its step's number, which is also the reward."""

    observation_space = spaces.Box(0, 1000, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=5, terminates=False):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        ended = self.steps == self.length
        observation = np.array([self.steps], np.float32)
        return observation, self.steps, ended and self.terminates, ended, {}


class Faulty(Reach):
    """Goes wrong at step 7 of its fifth episode, unless the file `mended` exists."""

    observation_space = spaces.Dict(level=spaces.Box(-5, 5, (2,)))

    def __init__(self, fault):
        super().__init__()
        self.fault, self.episodes = fault, -1  # one reset is the check before training

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        super().reset(seed=seed)
        return {"level": np.array([0, self.position])}, {}

    def step(self, action):
        _, reward, *rest = super().step(action)
        level = np.array([0, self.position])
        if (self.episodes, self.steps) == (5, 7) and not Path("mended").exists():
            if self.fault == "raise":
                raise ZeroDivisionError("the valve is shut")
            if self.fault == "hang":
                Path("hanging").touch()
                time.sleep(600)
            reward = {"nan reward": np.nan, "two rewards": [1, 2]}.get(self.fault, reward)
            level[1] = {"nan": np.nan, "inf": np.inf}.get(self.fault, level[1])
        return {"level": level}, reward, *rest


class Unrewarding(Reach):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.0, *rest


class MoreIsBetter(Reach):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action[0]), *rest


class Chatty(Reach):
    def reset(self, *, seed=None, options=None):
        print("simulator ready")
        return super().reset(seed=seed)


class Metered(Reach):
    """Reach, which reports on itself. Files in the working folder stand for edits to its code."""

    observation_space = spaces.Dict(metres=spaces.Box(-5, 5, (1,)))
    action_space = spaces.Box(-10, 10, (1,))  # newtons

    def __init__(self, length=20, price=1.0):
        super().__init__(length)
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = (options or {}).get("start", self.position)
        return {"metres": np.array([self.position], np.float32)}, {}

    def step(self, action):
        observation, reward, *ends, _ = super().step(action / 10)
        info = {"number": self.steps, "effort": abs(float(action[0])), "label": "text"}
        if self.steps == self.length:
            info["=end"] = self.position
        surcharge = 0.01 * (self.steps > 15 and Path("edited").exists())
        surcharge += 1e-9 * Path("rounded").exists()
        self.length += Path("longer").exists() and self.steps == 1
        return {"metres": observation}, self.price * reward - surcharge, *ends, info


class Unseeded(Reach):
    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.default_rng()
        return super().reset()


class Painted(Reach):
    """Its frames have odd sides, and brighten with each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((21, 33, 3), 12 * self.steps, np.uint8)


class Tiring:
    """A controller for Metered that has state: it pushes for its first three steps only."""

    def __init__(self):
        self.pushes = 0

    def __call__(self, observation):
        self.pushes += 1
        return -100 * observation["metres"] * (self.pushes <= 3)


def idle(observation):
    return 0


tiring = Tiring()


class Generous(gymnasium.Wrapper):
    """Changes the observation's space and the reward, and reads the environment's attribute."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-5, 5, (1,))

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0]["metres"], {}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation["metres"], reward + self.env.price, *rest


class OneOfAKind(Reach):
    """Each instance has its own unseeded bonus, and repeats its own episodes."""

    def __init__(self):
        super().__init__()
        self.bonus = np.random.default_rng().uniform(1, 2)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.bonus, *rest


class Blind(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 0 * observation


class Forwarding:
    def __call__(self, *arguments):
        return idle(*arguments)


forwarding = Forwarding()


class Steering:
    def __init__(self):
        self.inner = Tiring()

    def act(self, observation):
        return self.inner(observation)


steering = Steering()
