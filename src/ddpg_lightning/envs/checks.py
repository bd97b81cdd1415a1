"""Tries an environment before a run starts, so that a wrong one costs nothing."""

import numpy as np

from ddpg_lightning.envs.layers import acting_wrappers, running_statistics, statistics_of
from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.envs.simulator import Simulator

MOST_STEPS = 10_000


def try_simulator(simulator: Simulator) -> None:
    """One step finds a wrong API. It plays on only to look for a metric's key."""
    actions, keys = simulator.actions, simulator.config.metrics.keys()
    wrappers, rng = acting_wrappers(simulator.env), np.random.default_rng(0)
    before, recording = list(map(statistics_of, wrappers)), Recording(seed=0, most_steps=1)
    with simulator.playing(0, "the check before training"):
        action = actions.best(np.zeros(actions.size))
        recording.add(action, outcome := simulator.step(action.copy()))
        while keys - simulator.metrics.keys_seen and not outcome.ends:
            outcome = simulator.step(actions.best(rng.uniform(-1, 1, actions.size)))
            if simulator.steps >= MOST_STEPS:
                break
    refuse_unseen(keys, simulator.metrics)
    for wrapper, statistics in zip(wrappers, before, strict=True):
        # Statistics that it only reports leave the episode as it was.
        if statistics_of(wrapper) != statistics and not recording.repeats(simulator):
            raise running_statistics(wrapper)
