"""Tasks with action masks, and with an action that has a discrete and a continuous part."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from experiments.rows import Row, checked_row, row_of
from experiments.sweeping import Variant
from gymnasium.spaces import Box, Dict, Discrete

SMALL = ["network.hidden=[64,64]", "stop.max_steps=5000"]
# An update on Taxi's 500 inputs is slow. Its registered threshold, 8, is above `taxi_optimum`.
TAXI = ["network.hidden=[64,64]", "critics.embedding=0", "updates.per_episode=0"]
TAXI += ["env.id=Taxi-v4", "stop.threshold=7.5", "stop.max_steps=60000"]
VARIANTS = [
    Variant("ReadyJobs", None, [f"env.id={__name__}:ReadyJobs", *SMALL], range(3)),
    Variant("Generator", None, [f"env.id={__name__}:Generator", *SMALL], range(3)),
    Variant("Taxi", None, TAXI, range(3)),
]


class ReadyJobs(gymnasium.Env):
    """25 times, take one of 8 jobs and earn its value. One that is not ready raises."""

    observation_space, action_space = Box(0, 1, (8,)), Discrete(8)

    def action_masks(self) -> np.ndarray:
        return self.is_ready

    def new_jobs(self) -> np.ndarray:
        self.values = self.np_random.random(8, np.float32)
        self.is_ready = self.np_random.random(8) < 0.4
        self.is_ready[self.np_random.integers(8)] = True
        return self.values

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.left = 25
        return self.new_jobs(), {}

    def step(self, action: Any) -> tuple:
        if not self.is_ready[action]:
            raise ValueError(f"job {action} is masked")
        earned, self.left = float(self.values[action]), self.left - 1
        return self.new_jobs(), earned, False, not self.left, {}


class Generator(gymnasium.Env):
    """Meet a demand for 24 hours: buy at 0.5 a unit, or generate at 0.2 and 10 an hour."""

    observation_space = Box(0, 100, (1,))
    action_space = Dict(on=Discrete(2), kilowatts=Box(0, 100, (1,)))

    def new_demand(self) -> np.ndarray:
        self.demand = self.np_random.uniform(0, 100, 1).astype(np.float32)
        return self.demand

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.left = 24
        return self.new_demand(), {}

    def step(self, action: Any) -> tuple:
        output = action["kilowatts"][0] if action["on"] else 0.0
        cost = 10 * action["on"] + 0.2 * output + 0.5 * max(self.demand[0] - output, 0)
        self.left -= 1
        return self.new_demand(), -float(cost), False, not self.left, {}


def taxi_optimum() -> float:
    """The best mean return, by value iteration on the environment's own table."""
    taxi: Any = gymnasium.make("Taxi-v4").unwrapped
    table = np.array([[taxi.P[state][action][0] for action in range(6)] for state in range(500)])
    _, successors, rewards, ends = table.transpose(2, 0, 1)
    values = np.zeros(500)
    for _ in range(200):  # the time limit
        values = (rewards + (1 - ends) * values[successors.astype(int)]).max(axis=1)
    return float(taxi.initial_state_distrib @ values)


def measure(run: Path) -> Row:
    """Only Taxi's start is random, so one episode from each start gives its exact mean."""
    if row_of(run)["env"] != "Taxi-v4":
        return checked_row(run)
    taxi: Any = gymnasium.make("Taxi-v4").unwrapped
    seeds = {taxi.reset(seed=seed)[0]: seed for seed in range(5000)}
    assert len(seeds) == np.count_nonzero(taxi.initial_state_distrib)
    return checked_row(run, list(seeds.values()))


def best_means() -> dict[str, str]:
    return {"ReadyJobs": "19.3", "Generator": "-440", "Taxi": f"{taxi_optimum():.2f}"}
