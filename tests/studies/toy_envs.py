"""A user's environment module. The tests copy it into the folder in which commands run."""

import os
import select
import signal
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
from toy_physics import reward_for

STEPS_BEFORE_TROUBLE = 60


class Aim(gymnasium.Env):
    """Match the action to the observation, five times an episode.

    `fate` is what goes wrong once training is under way, for as long as the folder that
    `switch` names exists: `raise`, `die`, or `hold` until a signal comes or its
    mark in that folder is deleted.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, fate="none", switch="", scale=1.0, label=""):
        self.fate, self.switch, self.scale = fate, Path(switch), scale
        self.total_steps, self.is_training = 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_training |= seed == 0  # the check before training, which evaluation never has
        self.steps = 0
        return self.new_goal(), {}

    def step(self, action):
        self.steps += 1
        self.total_steps += 1
        if self.total_steps == STEPS_BEFORE_TROUBLE and self.is_training and self.switch.is_dir():
            self.meet_fate()
        reward = self.scale * reward_for(float(action[0]), float(self.goal[0]))
        info = {"miss": abs(float(action[0] - self.goal[0]))}
        return self.new_goal(), reward, self.steps == 5, False, info

    def new_goal(self):
        self.goal = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.goal

    def meet_fate(self):
        if self.fate == "raise":
            print("the pump is making a noise")
            raise RuntimeError("the [red]pump[/red] broke")
        if self.fate == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fate == "hold":
            self.hold()

    def hold(self):
        """Starts a helper process, as a simulator might, and never ends it."""
        subprocess.Popen(["sleep", "600"])
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        mark = self.switch / str(os.getpid())
        mark.touch()
        while mark.exists() and not select.select([woken], [], [], 0.05)[0]:
            pass
