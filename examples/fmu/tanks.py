"""A Gymnasium environment around an FMU: bring the lower of two tanks to a wanted level."""

import tempfile

import fmpy
import gymnasium
import numpy as np
from gymnasium import spaces

STEP_SECONDS, STEPS = 5.0, 60


class Tanks(gymnasium.Env):
    observation_space = spaces.Box(0, 3, (3,))  # the upper, the lower and the wanted level, in m
    action_space = spaces.Box(0, 1, (1,))  # the pump

    def __init__(self, path: str = "tanks.fmu"):
        self.folder = tempfile.TemporaryDirectory()
        description = fmpy.read_model_description(path)
        self.model = fmpy.instantiate_fmu(fmpy.extract(path, self.folder.name), description)
        references = {each.name: each.valueReference for each in description.modelVariables}
        self.inputs, self.levels = [references["pump"]], [references["upper"], references["lower"]]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.wanted = 0, self.np_random.uniform(0.3, 1.0)
        self.model.reset()
        self.model.setupExperiment(startTime=0.0)
        self.model.setReal(self.levels, self.np_random.uniform(0.1, 1.0, 2))
        self.model.enterInitializationMode()
        self.model.exitInitializationMode()
        return self.observe(), {}

    def step(self, action):
        self.model.setReal(self.inputs, [float(action[0])])
        self.model.doStep(self.steps * STEP_SECONDS, STEP_SECONDS)
        self.steps += 1
        _, lower, wanted = observation = self.observe()
        return observation, -abs(float(lower - wanted)), False, self.steps == STEPS, {}

    def observe(self):
        return np.float32([*self.model.getReal(self.levels), self.wanted])

    def close(self):
        self.model.freeInstance()
        self.folder.cleanup()


def steady_pump(observation):
    """The baseline: the flow that holds the wanted level, once the tanks have settled."""
    return [2 / 3 * np.sqrt(observation[2])]
