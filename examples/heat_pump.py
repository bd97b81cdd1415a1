"""A small simulator in physical units: keep a house between 20 and 23 °C, on little money.

python train.py --config examples/heat_pump.yaml
"""

import math

import gymnasium
import numpy as np
from gymnasium import spaces

STEP_HOURS = 0.25
HEAT_CAPACITY_KWH_PER_K = 5.0
HEAT_LOSS_KW_PER_K = 0.25
COMFORT_CELSIUS = (20.0, 23.0)
MOST_WATTS = 4000


class HeatPump(gymnasium.Env):
    observation_space = spaces.Dict(
        inside_celsius=spaces.Box(-20, 50, ()),
        outside_celsius=spaces.Box(-40, 50, ()),
        clock=spaces.Box(-1, 1, (2,)),
    )
    action_space = spaces.Box(0, MOST_WATTS, (1,))  # electric power, in watts

    def __init__(self, outside: float = 2.0, peak_price: float = 0.60):
        self.usual_outside, self.peak_price = outside, peak_price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # seeds self.np_random
        self.hour = 0.0
        self.inside = (options or {}).get("inside", self.np_random.uniform(19.5, 22))
        self.mean_outside = self.usual_outside + self.np_random.uniform(-4, 4)
        return self.observe(), {}

    def step(self, action):
        kilowatts = float(action[0]) / 1000
        efficiency = 3.0 + 0.06 * self.outside()
        heat = efficiency * kilowatts - HEAT_LOSS_KW_PER_K * (self.inside - self.outside())
        self.inside += heat * STEP_HOURS / HEAT_CAPACITY_KWH_PER_K
        cost = self.price() * kilowatts * STEP_HOURS
        coldest, warmest = COMFORT_CELSIUS
        degrees_off = max(coldest - self.inside, self.inside - warmest, 0)
        discomfort = STEP_HOURS * degrees_off**2  # in the same money as the cost
        self.hour += STEP_HOURS
        # Midnight is a time limit, not the house's end: truncated, so that learning looks past it.
        truncated = self.hour >= 24
        info = {"cost": cost, "discomfort": discomfort, "kilowatts": kilowatts}
        return self.observe(), -cost - discomfort, False, truncated, info

    def price(self):
        """Of a kilowatt-hour, on a time-of-use tariff."""
        if 16 <= self.hour < 20:
            return self.peak_price
        return 0.15 if self.hour < 6 else 0.25

    def outside(self):
        return self.mean_outside - 3 * math.cos(2 * math.pi * (self.hour - 3) / 24)

    def observe(self):
        angle = 2 * math.pi * self.hour / 24
        return {
            "inside_celsius": np.array(self.inside, np.float32),
            "outside_celsius": np.array(self.outside(), np.float32),
            "clock": np.array([math.sin(angle), math.cos(angle)], np.float32),
        }
