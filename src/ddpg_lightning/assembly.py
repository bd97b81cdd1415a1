"""Wires a config into the module, the dataset and the callbacks, for any Trainer."""

import logging
import random
from dataclasses import dataclass

import numpy as np
import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.checkpoints import ExperienceState
from ddpg_lightning.callbacks.curves import Curves
from ddpg_lightning.callbacks.divergence import DivergenceCheck
from ddpg_lightning.callbacks.health import Health
from ddpg_lightning.callbacks.soft_update import SoftUpdate
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.experience.dataset import ExperienceDataset

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    agent: DDPGAgent
    dataset: ExperienceDataset
    callbacks: list[pl.Callback]
    threshold_stop: ThresholdStop  # one of the callbacks
    budget_stop: BudgetStop  # one of the callbacks


def assemble(config: Config) -> Parts:
    """Also seeds the global generators of torch, NumPy and Python, which users' code may use."""
    torch.manual_seed(config.seed)
    np.random.seed(config.seed)  # noqa: NPY002
    random.seed(config.seed)

    simulator = Simulator(config.env)
    try:
        simulator.try_one_step()
        agent = DDPGAgent(config, simulator.observations.size, simulator.actions.size)
        dataset = ExperienceDataset(config, simulator, agent)
    except BaseException:
        simulator.close()
        raise
    if not simulator.has_time_limit:
        log.warning(
            "%s declares no time limit, so episodes are capped at %s steps, and bootstrap there. "
            "Set env.max_episode_steps to change that.",
            config.env.id,
            f"{simulator.time_limit:,}",
        )

    curves, threshold_stop, budget_stop = (
        Curves(dataset),
        ThresholdStop(dataset),
        BudgetStop(dataset),
    )
    callbacks = [
        DivergenceCheck(dataset),
        SoftUpdate(config),
        curves,
        Health(curves),
        threshold_stop,
        budget_stop,
        ExperienceState(dataset),
    ]
    return Parts(agent, dataset, callbacks, threshold_stop, budget_stop)
