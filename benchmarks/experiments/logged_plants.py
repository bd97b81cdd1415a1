"""Three plants with noisy sensors, their mediocre controllers, and the logs that those write."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from examples import heat_pump, thermostat
from examples.plants import heaters

LOGGED_STEPS, HELD_STEPS = 5000, 4


class Sensors(gymnasium.ObservationWrapper):
    """A flat observation with Gaussian noise. The reward stays that of the true state."""

    def __init__(self, env, deviations):
        super().__init__(env)
        self.deviations = np.array(deviations)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(deviations),))

    def observation(self, observation):
        flat = gymnasium.spaces.flatten(self.env.observation_space, observation)
        return np.float32(flat + self.np_random.normal(0, self.deviations))


class Reactor(gymnasium.Env):
    """The example's, with new set points and an unmeasured feed in each episode."""

    def __init__(self, feed=0.0, cooling=1.0):
        self.feed, self.cooling = feed, cooling
        self.build(0, 0.85, 0.9, 0.87)

    def build(self, feed, *set_points):
        from examples.plants import reactor

        self.inner = reactor.Reactor(self.feed + feed, 1, *set_points)
        self.inner.plant.model.UA *= self.cooling
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.build(self.np_random.uniform(-1, 1), *self.np_random.uniform(0.85, 0.9, 3))
        return self.inner.reset()

    def step(self, action):
        return self.inner.step(action)


def noisy_reactor(**changes):
    return Sensors(Reactor(**changes), [0.001, 0.1, 0])


def reactor_reward(observation, action, next_observation):
    return -1000 * (next_observation[:, 0] - next_observation[:, 2]) ** 2


def reactor_controller():
    from examples.plants import reactor

    return reactor.PI(40, 3)  # the best gains are 150 and 10


def noisy_heat_pump():
    return Sensors(heat_pump.HeatPump(), [0.05, 0.1, 0, 0])


def heat_pump_reward(observation, action, next_observation):
    hour = np.round(np.arctan2(observation[:, 2], observation[:, 3]) * 48 / np.pi) % 96 / 4
    price = np.where((hour >= 16) & (hour < 20), 0.6, np.where(hour < 6, 0.15, 0.25))
    degrees_off = np.maximum(np.abs(next_observation[:, 0] - 21.5) - 1.5, 0)
    return -heat_pump.STEP_HOURS * (price * action[:, 0] / 1000 + degrees_off**2)


def heat_pump_controller():
    controller = thermostat.Thermostat(21, 1000, 100)  # it knows nothing of the tariff
    return lambda seen: controller({"inside_celsius": seen[0], "outside_celsius": seen[1]})


class Plant(NamedTuple):
    make: Callable[[], gymnasium.Env]
    controller: Callable[[], Any]
    reward: Callable[..., Any]
    observations: list[str]
    actions: dict[str, list[float]]
    given: list[str]
    policy: dict[str, Any]  # the same for the policy that is trained on the true simulator


PLANTS = {
    "reactor": Plant(
        *(noisy_reactor, reactor_controller, reactor_reward),
        *(["concentration", "kelvin", "set_point"], {"coolant": [295, 302]}, ["set_point"]),
        {"track": [["concentration", "set_point"]]},
    ),
    "heat pump": Plant(
        *(noisy_heat_pump, heat_pump_controller, heat_pump_reward),
        *(["inside", "outside", "sine", "cosine"], {"watts": [0, 4000]}),
        *(["outside", "sine", "cosine"], {}),
    ),
    "heaters": Plant(
        *(heaters.Heaters, heaters.PI, heaters.reward),
        *(["T1", "T2", "SP1", "SP2"], {"Q1": [0, 100], "Q2": [0, 100]}, ["SP1", "SP2"]),
        {"track": [["T1", "SP1"], ["T2", "SP2"]]},
    ),
}


def write_logs(plant: Plant, path: Path, seed: int, dither: float) -> None:
    """Gaussian steps of `dither` times its range are added to each action. No reward is logged."""
    env, rng, rows = plant.make(), np.random.default_rng(seed), []
    low, high = env.action_space.low, env.action_space.high
    for episode in range(LOGGED_STEPS):
        seen, _ = env.reset(seed=1_000_000 + 1000 * seed + episode)
        controller, more, is_over = plant.controller(), [], False
        while not is_over:
            if len(more) % HELD_STEPS == 0:
                offset = rng.normal(0, dither * (high - low))
            action = np.float32(np.clip(controller(seen) + offset, low, high))
            more.append([episode, *seen, *action])
            seen, _, _, is_over, _ = env.step(action)
        if len(rows) + len(more) - episode > LOGGED_STEPS:
            break
        rows += [*more, [episode, *seen]]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["episode", *plant.observations, *plant.actions], *rows])
