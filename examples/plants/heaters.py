"""Two heaters side by side, each to hold its own temperature. A step is 10 seconds.

Each warms the other, its power arrives 30 seconds late, and its sensor lags, is noisy and reads in
steps of 0.3 °C.

python examples/plants/heaters.py    writes heaters.csv
"""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS, STEP_SECONDS, DEAD_STEPS = 150, 10, 3
WATTS_PER_PERCENT, JOULES_PER_KELVIN, SENSOR_SECONDS = np.array([0.04, 0.03]), 7.0, 25.0
LOSS, COUPLING, RADIATION = 0.04, 0.02, 6e-11  # watts a kelvin, and watts a kelvin to the fourth


class Heaters(gymnasium.Env):
    """It shows T1, T2 and their set points, and takes the two powers in percent."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Box(0, 100, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = self.np_random.uniform(19, 25)  # which is not measured
        self.heaters = self.room + self.np_random.uniform(0, 20) + np.zeros(2)
        self.sensors, self.on_the_way, self.age = self.heaters.copy(), [np.zeros(2)] * DEAD_STEPS, 0
        return self.observe(), {}

    def step(self, action):
        self.on_the_way.append(np.array(action, float))
        watts = WATTS_PER_PERCENT * self.on_the_way.pop(0)
        watts -= LOSS * (self.heaters - self.room) + COUPLING * (self.heaters - self.heaters[::-1])
        watts -= RADIATION * ((self.heaters + 273) ** 4 - (self.room + 273) ** 4)
        self.heaters += watts * STEP_SECONDS / JOULES_PER_KELVIN
        self.sensors += (self.heaters - self.sensors) * STEP_SECONDS / SENSOR_SECONDS
        paid = -np.abs(self.sensors - self.wanted).mean()
        self.age += 1
        return self.observe(), paid, False, self.age >= STEPS, {}

    def observe(self):
        if self.age % 50 == 0:
            self.wanted = (
                self.np_random.uniform(38, 55) + self.np_random.uniform(-5, 5, 2)
            ).round()
        read = 0.3 * np.round((self.sensors + self.np_random.normal(0, 0.15, 2)) / 0.3)
        return np.float32([*read, *self.wanted])


def reward(observation, action, next_observation):
    """What `step` pays, as far as a log shows it."""
    return -np.abs(next_observation[:, :2] - observation[:, 2:]).mean(axis=1)


class PI:
    """Two cautious loops, as a plant is often left."""

    def __init__(self, proportional=2.0, integral=0.1):
        self.proportional, self.integral, self.percent = proportional, integral, np.full(2, 30.0)

    def __call__(self, observation):
        error = observation[2:] - observation[:2]
        self.percent = np.clip(self.percent + self.integral * error, 0, 100)
        return np.clip(self.percent + self.proportional * error, 0, 100)


def write_step_test(path, rows=900):
    """Steps each heater by hand, every few minutes, and logs it as a historian would."""
    plant, rng, percent = Heaters(), np.random.default_rng(0), np.zeros(2)
    seen, lines = plant.reset(seed=0)[0], ["Time (s),Q1 (%),Q2 (%),T1 (°C),T2 (°C)"]
    for row in range(rows):
        if row % 15 == 10:
            percent[row // 15 % 2] = 10 * rng.integers(11)
        lines.append("{},{:g},{:g},{:.1f},{:.1f}".format(row * STEP_SECONDS, *percent, *seen[:2]))
        seen = plant.step(percent)[0]
    Path(path).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    write_step_test(Path(__file__).with_suffix(".csv"))
