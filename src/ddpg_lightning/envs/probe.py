"""Plays an environment at random, to see how its untrained episodes go."""

import contextlib
import dataclasses

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.simulator import Simulator

EPISODES = 100
MOST_STEPS = 20_000
# Fixed, so that every seed of a study gets the same advice. Runs use smaller ones.
FIRST_SEED = 2**31 - 1 - EPISODES


@dataclasses.dataclass(frozen=True)
class Probe:
    lengths: list[int]
    returns: list[float]
    terminations: int  # episodes that ended before a time limit
    time_limit: int | None  # the environment's own, or the config's


def probe(config: EnvConfig, step_budget: int | None = None) -> Probe:
    most_steps = min(MOST_STEPS, (step_budget + 1) // 2) if step_budget else MOST_STEPS
    rng = np.random.default_rng(FIRST_SEED)
    lengths: list[int] = []
    returns, terminations = [], 0
    seed_generators(0)
    with contextlib.closing(Simulator(config)) as simulator:
        actions = simulator.actions
        while len(lengths) < EPISODES and sum(lengths) < most_steps:
            total, terminated, ends = 0.0, False, False
            with simulator.playing(
                FIRST_SEED + len(lengths), f"probing episode {len(lengths) + 1}"
            ):
                while not ends and simulator.steps < most_steps:
                    action = actions.best(rng.uniform(-1, 1, actions.size))
                    _, reward, terminated, ends = simulator.step(action)
                    total += reward
            lengths.append(simulator.steps)
            returns.append(total)
            terminations += terminated
    return Probe(lengths, returns, terminations, simulator.time_limit)
