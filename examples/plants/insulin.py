"""A day of an insulin pump on one of simglucose's virtual patients. It is no medical software.

pip install --no-deps simglucose
python train.py --config examples/plants/insulin.yaml
"""

import datetime
import importlib.resources
import sys
import types

import gymnasium
import numpy as np
import pandas as pd
from gymnasium import spaces


def resource_filename(package, name):
    return str(importlib.resources.files(package) / name)


# simglucose imports two retired packages, each for one function.
STAND_INS = {
    "gym.envs.registration": types.SimpleNamespace(register=lambda **_: None),
    "pkg_resources": types.SimpleNamespace(resource_filename=resource_filename),
}
added = STAND_INS.keys() - sys.modules.keys()
sys.modules.update({name: STAND_INS[name] for name in added})
try:
    from simglucose.controller.basal_bolus_ctrller import BBController
    from simglucose.patient.t1dpatient import PATIENT_PARA_FILE, Action, T1DPatient
    from simglucose.sensor.cgm import CGMSensor
    from simglucose.simulation.scenario_gen import RandomScenario
finally:
    for name in added:
        del sys.modules[name]

PATIENT, MIDNIGHT = "adult#001", datetime.datetime(2024, 1, 1)
MINUTES, STEPS = 5, 288
LOW, HIGH = 70, 180  # mg/dL
MOST_UNITS_AN_HOUR = 12
INSULIN_MINUTES, MEAL_MINUTES = 90, 60  # over which the amounts on board decay


def risk(glucose):
    """Kovatchev's index, as simglucose has it. It is 0 at 112 mg/dL, and 7.7 at 70 and at 180."""
    return 10 * (1.509 * (np.log(max(glucose, 10)) ** 1.084 - 5.381)) ** 2


class Pump(gymnasium.Env):
    """Meals are announced as they begin. The action is in units an hour."""

    observation_space = spaces.Box(-np.inf, np.inf, (5,))
    action_space = spaces.Box(0, MOST_UNITS_AN_HOUR, (1,))

    def __init__(self):
        row = pd.read_csv(PATIENT_PARA_FILE).set_index("Name", drop=False).loc[PATIENT]
        self.start = row.iloc[2:15].to_numpy(float)
        self.parameters = types.SimpleNamespace(**row)  # far quicker to read than a pandas row
        self.sensor = CGMSensor.withName("GuardianRT")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        seeds = self.np_random.integers(2**31, size=3).tolist()
        self.patient = T1DPatient(self.parameters, self.start.copy(), True, seeds[0])
        self.meals, self.sensor.seed = RandomScenario(MIDNIGHT, seeds[1]), seeds[2]
        self.readings = [self.sensor.measure(self.patient)] * 4
        self.insulin_on_board = self.carbs_on_board = 0.0
        return self.observe(0), {}

    def observe(self, meal):
        trend = (self.readings[-1] - self.readings[-4]) / (3 * MINUTES)
        on_board = self.insulin_on_board, self.carbs_on_board
        self.seen = np.float32([self.readings[-1], trend, *on_board, meal])
        return self.seen.copy()

    def step(self, action):
        insulin, meal = float(action[0]), 0
        given_when_low = insulin > 0 and self.seen[0] < LOW
        for _ in range(MINUTES):
            now = MIDNIGHT + datetime.timedelta(minutes=self.patient.t)
            meal += (grams := self.meals.get_action(now).meal)
            self.patient.step(Action(CHO=grams, insulin=insulin / 60))
        self.readings.append(self.sensor.measure(self.patient))
        self.insulin_on_board += MINUTES * (insulin / 60 - self.insulin_on_board / INSULIN_MINUTES)
        self.carbs_on_board += meal - MINUTES * self.carbs_on_board / MEAL_MINUTES
        glucose = self.patient.observation.Gsub
        info = {"in_range": LOW <= glucose <= HIGH, "given_when_low": given_when_low}
        is_over = self.patient.t >= MINUTES * STEPS
        return self.observe(meal), -risk(glucose) / STEPS, False, is_over, info


class BasalBolus:
    """simglucose's own rule. What passes the pump's highest rate follows in the next steps."""

    rule = BBController()

    def __init__(self, most=MOST_UNITS_AN_HOUR):
        self.most, self.owed = most, 0.0
        self.basal = self.rate(0, 0)

    def rate(self, glucose, meal):
        reading = types.SimpleNamespace(CGM=glucose)
        given = {"patient_name": PATIENT, "meal": meal / MINUTES, "sample_time": MINUTES}
        return 60 * sum(self.rule.policy(reading, 0, False, **given))

    def __call__(self, observation):
        glucose, *_, meal = map(float, observation)
        self.owed += self.rate(glucose, meal) if meal else self.basal
        self.owed -= (given := min(self.owed, self.most))
        return [given]
