"""A stirred-tank reactor from pc-gym, whose concentration is to follow three set points.

pip install pcgym casadi jax diffrax do-mpc
python train.py --config examples/plants/reactor.yaml
"""

import gymnasium
import numpy as np
import pcgym
from gymnasium import spaces
from pcgym.model_classes import cstr

STEPS, MINUTES = 60, 25
COOLANT_KELVIN, FEED_KELVIN = (295.0, 302.0), 350.0


class Reactor(gymnasium.Env):
    """`feed` is in kelvin off the usual, and is not measured. `stretch` lengthens the episode."""

    observation_space = spaces.Box(np.float32([0, 300, 0]), np.float32([1, 400, 1]))
    action_space = spaces.Box(*COOLANT_KELVIN, (1,))

    def __init__(self, feed=0.0, stretch=1, first=0.85, second=0.9, third=0.87):
        steps = 3 * round(STEPS * stretch / 3)
        set_points = np.append(np.repeat([first, second, third], steps // 3), third)
        self.plant = pcgym.make_env(
            {
                "custom_model": cstr(Ti=FEED_KELVIN + feed),
                "N": steps + 1,
                "tsim": MINUTES * (steps + 1) / STEPS,
                "SP": {"Ca": set_points},
                "x0": np.array([0.8, 330, first]),
                "o_space": {"low": self.observation_space.low, "high": self.observation_space.high},
                "a_space": {"low": self.action_space.low, "high": self.action_space.high},
                "r_scale": {"Ca": 1000},
                "normalise_a": False,
                "normalise_o": False,
            }
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.plant.reset()[0].astype(np.float32), {}

    def step(self, action):
        observation, reward, is_over, _, _ = self.plant.step(action.astype(float))
        # pc-gym reports its time limit as a termination.
        return observation.astype(np.float32), reward, False, is_over, {}


class PI:
    """Its gains give the best return of a grid: `python benchmarks/plants.py tune`."""

    def __init__(self, proportional=150.0, integral=10.0, start=298.5):
        self.proportional, self.integral, self.kelvin = proportional, integral, start

    def __call__(self, observation):
        concentration, _, set_point = observation
        error = float(concentration - set_point)  # warmer coolant burns more off
        self.kelvin = np.clip(self.kelvin + self.integral * error, *COOLANT_KELVIN)
        return np.array([self.kelvin + self.proportional * error])
