"""Tries an environment before a run starts, so that a wrong one costs nothing."""

import contextlib

import numpy as np

from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.statistics_check import refuse_running_statistics
from ddpg_lightning.errors import SimulatorError

MOST_STEPS = 10_000
SEEDS = 3  # a brittle simulator may happen to fail on the first


def try_simulator(simulator: Simulator) -> None:
    for seed in range(SEEDS - 1):
        with contextlib.suppress(SimulatorError):
            try_episode(simulator, seed)
            break
    else:
        try_episode(simulator, SEEDS - 1)
    refuse_unseen(simulator.config.metrics, simulator.metrics)
    refuse_running_statistics(simulator)


def try_episode(simulator: Simulator, seed: int) -> None:
    """One step finds a wrong API. It plays on only to look for a metric's key."""
    actions, keys, rng = (
        simulator.actions,
        simulator.config.metrics.keys(),
        np.random.default_rng(0),
    )
    with simulator.playing(seed, "the check before training"):
        outcome = simulator.step(actions.best(np.zeros(actions.size)))
        while (
            keys - simulator.metrics.keys_seen and not outcome.ends and simulator.steps < MOST_STEPS
        ):
            outcome = simulator.step(actions.best(rng.uniform(-1, 1, actions.size)))
