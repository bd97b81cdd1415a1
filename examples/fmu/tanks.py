"""A Gymnasium environment around an FMU of FMI 2 or 3: bring a tank to a wanted level."""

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
        self.variables = {each.name: each for each in description.modelVariables}
        self.is_fmi2 = description.fmiVersion == "2.0"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.wanted = 0, self.np_random.uniform(0.3, 1.0)
        self.model.reset()
        if self.is_fmi2:
            self.model.setupExperiment(startTime=0.0)
        for parameter in "upper_start", "lower_start":  # outputs are calculated, and cannot be set
            self.set(parameter, self.np_random.uniform(0.1, 1.0))
        self.model.enterInitializationMode()
        self.model.exitInitializationMode()
        return self.observe(), {}

    def step(self, action):
        self.set("pump", float(action[0]))
        self.model.doStep(self.steps * STEP_SECONDS, STEP_SECONDS)
        self.steps += 1
        _, lower, wanted = observation = self.observe()
        return observation, -abs(float(lower - wanted)), False, self.steps == STEPS, {}

    def observe(self):
        return np.float32([self.get("upper"), self.get("lower"), self.wanted])

    def get(self, name):
        variable = self.variables[name]  # its type is Real in FMI 2, and Float64 or Float32 in 3
        return getattr(self.model, f"get{variable.type}")([variable.valueReference])[0]

    def set(self, name, value):
        variable = self.variables[name]
        getattr(self.model, f"set{variable.type}")([variable.valueReference], [value])

    def close(self):
        self.model.freeInstance()
        self.folder.cleanup()


def steady_pump(observation):
    """The baseline: the flow that holds the wanted level, once the tanks have settled."""
    return [2 / 3 * np.sqrt(observation[2])]
