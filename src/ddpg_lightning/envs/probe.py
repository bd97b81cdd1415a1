"""Plays an environment at random, to see how its untrained episodes go."""

import contextlib
import dataclasses
import itertools
import logging

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import SimulatorError

log = logging.getLogger(__name__)

EPISODES, MOST_FAILURES = 100, 10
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
    returns, terminations, failures = [], 0, 0
    seeds = itertools.chain(
        range(FIRST_SEED, FIRST_SEED + EPISODES), itertools.count(FIRST_SEED - 1, -1)
    )
    seed_generators(0)
    with contextlib.closing(Simulator(config)) as simulator:
        actions = simulator.actions
        while len(lengths) < EPISODES and sum(lengths) < most_steps:
            seed = next(seeds)
            total, terminated, ends = 0.0, False, False
            try:
                with simulator.playing(seed, f"probing episode {len(lengths) + 1}"):
                    while not ends and simulator.steps < most_steps:
                        action = actions.best(rng.uniform(-1, 1, actions.size))
                        _, reward, terminated, ends = simulator.step(action)
                        total += reward
            except SimulatorError as error:
                if (failures := failures + 1) > MOST_FAILURES:
                    raise
                log.warning("The probe leaves out an episode: %s.", error)
                continue
            lengths.append(simulator.steps)
            returns.append(total)
            terminations += terminated
    return Probe(lengths, returns, terminations, simulator.time_limit)
