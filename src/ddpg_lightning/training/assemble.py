"""Wires a config into the module, the dataset and the callbacks, for any Trainer."""

import contextlib
import logging
import random
import time
from dataclasses import dataclass

import numpy as np
import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.agent.intel_ac.module import IntelAgent
from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.checkpoint import ExperienceState
from ddpg_lightning.callbacks.curves import Curves
from ddpg_lightning.callbacks.divergence import DivergenceCheck
from ddpg_lightning.callbacks.health import Health
from ddpg_lightning.callbacks.soft_update import SoftUpdate
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.unused_keys import warn_of_unused_keys
from ddpg_lightning.envs.advice import advise, auto_keys, with_advice
from ddpg_lightning.envs.probe import Probe, probe
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.training.init_from import start_from_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    agent: Agent
    dataset: ExperienceDataset
    callbacks: list[pl.Callback]
    threshold_stop: ThresholdStop  # one of the callbacks
    budget_stop: BudgetStop  # one of the callbacks
    written: Config  # with any `auto` still in it; the dataset's has the numbers


def assemble(config: Config) -> Parts:
    """Also seeds the global generators of torch, NumPy and Python, which users' code may use."""
    return assemble_from(config, None)


def assemble_from(written: Config, probed: Probe | None, is_resumed: bool = False) -> Parts:
    """A resumed run brings its probe, since not every environment would repeat it."""
    started = time.perf_counter()
    if probed is None and auto_keys(written):
        seed_globally(0)
        probed = probe(written.env, written.stop.max_steps)
    probing_seconds = time.perf_counter() - started
    config = written if probed is None else settle_auto_keys(written, probed)
    warn_of_unused_keys(config)
    seed_globally(config.seed)

    with contextlib.ExitStack() as on_failure:
        simulator = on_failure.enter_context(contextlib.closing(Simulator(config.env)))
        simulator.try_one_step()
        inputs = config.policy.stack * simulator.observations.size
        module = IntelAgent if config.network.shared else DDPGAgent
        agent = module(config, inputs, simulator.actions.size)
        dataset = ExperienceDataset(config, simulator, agent)
        if config.init_from and not is_resumed:
            start_from_run(config.init_from, agent, dataset)
        if probed is not None:
            dataset.collector.count_probing(sum(probed.lengths))
            dataset.budget.earlier_seconds = probing_seconds
        threshold_stop = ThresholdStop(dataset)
        on_failure.callback(threshold_stop.judge.close)
        threshold_stop.judge.try_arguments(dataset.target_policy())
        on_failure.pop_all()
    if not simulator.has_time_limit:
        log.warning(
            "%s declares no time limit, so episodes are capped at %s steps, and bootstrap there. "
            "Set env.max_episode_steps to change that.",
            config.env.id,
            f"{simulator.time_limit:,}",
        )

    curves, budget_stop = Curves(dataset), BudgetStop(dataset)
    callbacks = [
        DivergenceCheck(dataset),
        SoftUpdate(config),
        curves,
        Health(curves),
        threshold_stop,
        budget_stop,
        ExperienceState(dataset, written, probed),
    ]
    return Parts(agent, dataset, callbacks, threshold_stop, budget_stop, written)


def seed_globally(seed: int) -> None:
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def settle_auto_keys(config: Config, probed: Probe) -> Config:
    advice = advise(probed, config.replay.batch_size, config.policy.action_repeat)
    advice = {key: advice[key] for key in auto_keys(config)}
    for key, (value, _, warning) in advice.items():
        log.warning("%s=auto is %s.%s", key, value, f" {warning}" if warning else "")
    return with_advice(config, advice)
