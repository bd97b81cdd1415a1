"""Tries an environment before a run starts, so that a wrong one costs nothing."""

import contextlib
from functools import partial
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.envs.same_action import refuse_changed_actions
from ddpg_lightning.envs.simulator import Guards, Simulator
from ddpg_lightning.envs.statistics_check import refuse_running_statistics
from ddpg_lightning.errors import SimulatorError

CHECK = "the check before training"
MOST_STEPS, SIZING_STEPS = 10_000, 100
SEEDS = 3  # a brittle simulator may happen to fail on the first


def open_training(
    pool: Pool,
    config: EnvConfig,
    seed: int,
    for_controller: bool = False,
    guarding: Guards | None = None,
) -> Description:
    """Gives each worker an instance, as `training`, and tries the first."""
    pool.provide(
        "training",
        partial(new_simulator, config, seed, for_controller=for_controller, guarding=guarding),
    )
    for built in pool.run([describe] * pool.size):
        if isinstance(built, SimulatorError):
            raise built
    for attempt in range(SEEDS - 1):
        with contextlib.suppress(SimulatorError):
            pool.call(partial(try_simulator, attempt))
            break
    else:
        pool.call(partial(try_simulator, SEEDS - 1))
    return pool.call(describe)  # only a reset shows a mask in `info`


def new_simulator(config: EnvConfig, seed: int, held: Held, **how: Any) -> Simulator:
    seed_generators(seed)  # a constructor may draw from them
    return Simulator(config, **how)


def describe(held: Held) -> Description:
    return held["training"].description()


def try_simulator(seed: int, held: Held) -> None:
    simulator = held["training"]
    try_episode(simulator, seed)
    if simulator.config.names:  # a flattened image has millions of labels
        simulator.observations.labels(simulator.config.names)
    simulator.actions.labels(simulator.config.action_names)
    refuse_unseen(simulator.config.metrics, simulator.metrics)
    refuse_running_statistics(simulator)


def check_moves(held: Held) -> None:
    """Refuses the wrappers that are known, before any step, to defeat `policy.max_move`."""
    simulator = held["training"]
    refuse_changed_actions(simulator.env, simulator.plant, "policy.max_move")


def error_sizes(pairs: np.ndarray, held: Held) -> np.ndarray:
    """The root mean square of wanted − measured for each pair, under random actions."""
    simulator, rng, errors = held["training"], np.random.default_rng(0), []
    for seed in range(SEEDS):
        with contextlib.suppress(SimulatorError), simulator.playing(seed, CHECK) as observation:
            ends = False
            while not ends and simulator.steps < SIZING_STEPS:
                errors.append(observation[pairs[:, 1]] - observation[pairs[:, 0]])
                vector = rng.uniform(-1, 1, simulator.actions.size)
                observation, _, _, ends = simulator.step(simulator.action_for(vector))
    sizes = np.sqrt(np.square(errors).mean(axis=0))
    return np.where(sizes > 0, sizes, 1.0)


def try_episode(simulator: Simulator, seed: int) -> None:
    """Takes a step to check the API, and plays on until each metric's key has appeared."""
    actions, rng = simulator.actions, np.random.default_rng(0)
    keys = simulator.metrics.keys - simulator.metrics.flags
    with simulator.playing(seed, CHECK):
        outcome = simulator.step(simulator.action_for(np.zeros(actions.size)))
        while (
            keys - simulator.metrics.keys_seen and not outcome.ends and simulator.steps < MOST_STEPS
        ):
            outcome = simulator.step(simulator.action_for(rng.uniform(-1, 1, actions.size)))
