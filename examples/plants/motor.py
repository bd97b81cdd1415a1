"""A synchronous motor from gym-electric-motor, whose two currents are to follow their references.

pip install gym-electric-motor
python train.py --config examples/plants/motor.yaml
"""

import gym_electric_motor
import gymnasium
import numpy as np
from gym_electric_motor.physical_system_wrappers import DqToAbcActionProcessor
from gymnasium import spaces

MOST_VOLTS, MOST_AMPERES = 150.0, 400.0
HENRIES, OHMS, WEBERS = np.array([0.37e-3, 1.2e-3]), 0.018, 0.066
STEP_SECONDS, ELECTRICAL_SPEED = 1e-4, 300.0  # rad/s, which the load holds


class Motor(gymnasium.Env):
    """Amperes in and volts out, on the d and q axes. Too much current trips it."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Box(-MOST_VOLTS, MOST_VOLTS, (2,))

    def __init__(self):
        self.plant = gym_electric_motor.make(
            "Cont-CC-PMSM-v0",
            physical_system_wrappers=(DqToAbcActionProcessor.make("PMSM"),),
            reward_function={"gamma": 0.99},
            state_filter=["i_sd", "i_sq"],
            visualization=(),
        ).unwrapped

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return in_amperes(self.plant.reset(seed=seed)[0]), {}

    def step(self, action):
        observation, *rest = self.plant.step(action / MOST_VOLTS)
        return in_amperes(observation), *rest


def in_amperes(observation):
    return (MOST_AMPERES * np.concatenate(observation)).astype(np.float32)


class PI:
    """One for each axis, decoupled, by the symmetric optimum with a = 4."""

    def __init__(self, a=4.0):
        self.proportional = HENRIES / (a * STEP_SECONDS)
        self.integral, self.volts = self.proportional / a**2, np.zeros(2)

    def __call__(self, observation):
        currents, errors = observation[:2], observation[2:] - observation[:2]
        flux = HENRIES * currents + [WEBERS, 0]
        volts = self.proportional * errors + self.volts + ELECTRICAL_SPEED * flux[::-1] * [-1, 1]
        self.volts += self.integral * errors * (np.abs(volts) < MOST_VOLTS)  # with no wind-up
        return volts
