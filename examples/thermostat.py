"""The heat pump's conventional controller: PI, with a heating curve for the weather.

benchmarks/tutorial.py finds the four values, by a search on the simulator's own return.
"""

from examples.heat_pump import MOST_WATTS, STEP_HOURS


class Thermostat:
    def __init__(self, setpoint=19.95, proportional=3306, integral=281, curve=96):
        self.setpoint, self.proportional, self.integral = setpoint, proportional, integral
        self.curve = curve  # watts for each degree between the setpoint and the outside
        self.degree_hours = 0.0

    def __call__(self, observation):
        error = self.setpoint - float(observation["inside_celsius"])
        watts = self.curve * (self.setpoint - float(observation["outside_celsius"]))
        watts += self.proportional * error + self.integral * self.degree_hours
        if 0 < watts < MOST_WATTS:  # so that the integral does not wind up
            self.degree_hours += error * STEP_HOURS
        return [min(max(watts, 0), MOST_WATTS)]
