"""Plays an environment at random, to see how its untrained episodes go."""

import contextlib
import dataclasses
import itertools
import logging
from functools import partial

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.checks import describe, new_simulator
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import pool_for
from ddpg_lightning.envs.simulator import Guards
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


def probe(
    config: EnvConfig, step_budget: int | None = None, guarding: Guards | None = None
) -> Probe:
    most_steps = min(MOST_STEPS, (step_budget + 1) // 2) if step_budget else MOST_STEPS
    lengths: list[int] = []
    returns, terminations, failures = [], 0, 0
    seeds = itertools.chain(
        range(FIRST_SEED, FIRST_SEED + EPISODES), itertools.count(FIRST_SEED - 1, -1)
    )
    with contextlib.closing(pool_for(config, most_workers=1)) as pool:
        pool.provide("training", partial(new_simulator, config, 0, guarding=guarding))
        pool.provide("rng", lambda _: np.random.default_rng(FIRST_SEED))
        time_limit = pool.call(describe).time_limit
        while len(lengths) < EPISODES and sum(lengths) < most_steps:
            name = f"probing episode {len(lengths) + 1}"
            try:
                steps, total, terminated = pool.call(partial(play, next(seeds), name, most_steps))
            except SimulatorError as error:
                if (failures := failures + 1) > MOST_FAILURES:
                    raise
                log.warning("The probe leaves out an episode: %s.", error)
                continue
            lengths.append(steps)
            returns.append(total)
            terminations += terminated
    return Probe(lengths, returns, terminations, time_limit)


def play(seed: int, name: str, most_steps: int, held: Held) -> tuple[int, float, bool]:
    rng, simulator = held["rng"], held["training"]
    actions, total, terminated, ends = simulator.actions, 0.0, False, False
    with simulator.playing(seed, name):
        while not ends and simulator.steps < most_steps:
            action = simulator.action_for(rng.uniform(-1, 1, actions.size))
            _, reward, terminated, ends = simulator.step(action)
            total += reward
    return simulator.steps, total, terminated
