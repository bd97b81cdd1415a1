"""Wires a config into the agent, the dataset and the callbacks, for any Trainer."""

import copy
import dataclasses
import logging
import time
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.diagnosis import Diagnosis
from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.callbacks.health import Health
from ddpg_lightning.callbacks.log_agreement import LogAgreement
from ddpg_lightning.callbacks.reward_size import RewardSizeCheck
from ddpg_lightning.callbacks.slow_simulator import SlowSimulator
from ddpg_lightning.callbacks.soft_update import SoftUpdate
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.fitted import learns_from_logs
from ddpg_lightning.config.loading import (
    Overrides,
    Source,
    config_to_yaml,
    evaluation_env,
    load_with_env,
    value_at,
)
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.advice import ADVISED_KEYS, advise
from ddpg_lightning.envs.probe import Probe, probe
from ddpg_lightning.envs.spaces.names import refuse_swapped_names
from ddpg_lightning.errors import closed_on_error
from ddpg_lightning.evaluation.baselines import guarding_for
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.video import try_filming
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.logs.sources import check_data
from ddpg_lightning.storage.migration import RUN_KEY
from ddpg_lightning.training.from_logs import on_new_plant
from ddpg_lightning.training.init_from import start_from, with_saved_critics
from ddpg_lightning.training.join_logs import join_logs
from ddpg_lightning.training.memory_plan import fit_in_memory
from ddpg_lightning.training.parts import build_agent, build_dataset
from ddpg_lightning.training.tracking import log_config

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Parts:
    agent: Agent
    dataset: ExperienceDataset
    callbacks: list[pl.Callback]
    # Four of those callbacks.
    evaluation: Evaluation
    threshold_stop: ThresholdStop
    budget_stop: BudgetStop
    diagnosis: Diagnosis
    config: Config
    written: Config  # with any `auto` still in it

    def close(self) -> None:
        self.evaluation.close()
        self.dataset.close()


@dataclasses.dataclass(frozen=True)
class Resumed:
    """What building a resumed run must know of its checkpoint."""

    probe: Probe | None  # not every environment would repeat it
    steps_held: int
    embedding: int | None  # an earlier release's null may have meant a size


class ConfigRecord(pl.Callback):
    """Gives the config to the loggers, and to every checkpoint."""

    def __init__(self, config: Config, written: Config, probed: Probe | None) -> None:
        self.config, self.text, self.probed = config, config_to_yaml(written), probed

    def on_fit_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        for logger in trainer.loggers:
            log_config(logger, self.config)

    def on_save_checkpoint(self, trainer: pl.Trainer, agent: Agent, checkpoint: dict) -> None:
        # The agent adds the rest, after the callbacks.
        checkpoint[RUN_KEY] = {"config": self.text, "probe": self.probed and vars(self.probed)}


def assemble(
    config: Source | Callable[..., Any] = None,
    overrides: Overrides = (),
    *,
    env: str | Callable[..., Any] | None = None,
) -> Parts:
    """Builds the agent, the dataset and the callbacks, for a Trainer of your own.

    It takes what `train` does, and seeds the global generators of torch, NumPy and Python.
    """
    return assemble_from(load_with_env(config, overrides, env))


def assemble_from(written: Config, resumed: Resumed | None = None) -> Parts:
    if written.init_from and not resumed:
        written = with_saved_critics(written)
    written = on_new_plant(written)
    started, probed = time.perf_counter(), resumed.probe if resumed else None
    if probed is None and auto_keys(written):
        torch.manual_seed(0)
        guarding = guarding_for(written.policy, written.env, written.baseline)
        probed = probe(written.env, written.stop.max_steps, guarding)
    probing_seconds = time.perf_counter() - started
    config = written if probed is None else settle_auto_keys(written, probed)
    if resumed:  # `written` stays as it is, or a study would no longer know the run as its own
        critics = dataclasses.replace(config.critics, embedding=resumed.embedding)
        config = dataclasses.replace(config, critics=critics)
    stop, rates = config.stop, config.soft_update
    if not resumed:
        check_data(config.data)  # before a slow simulator is built
    dataset = build_dataset(config)
    evaluation = Evaluation(
        env := evaluation_env(config),
        episodes=config.evaluation.episodes,
        every_steps=config.evaluation.every_steps,
        baseline=config.baseline,
        at_start=bool(config.init_from),
    )
    with closed_on_error(dataset.collector.pool):
        if not resumed:
            simulator = dataset.collector.simulator
            refuse_swapped_names(config.env, simulator.observations, simulator.actions)
        fit_in_memory(config, dataset, resumed.steps_held if resumed else 0)
        agent = build_agent(config, dataset)
        reward_check = RewardSizeCheck()  # a resumed run's comes from its checkpoint
        if config.init_from and not resumed:
            reward_check = start_from(config.init_from, agent, config)
        if config.data.files and not (resumed or learns_from_logs(config)):
            join_logs(config.data, dataset)
        if dataset.store.hindsight and not resumed:
            log.warning("This environment has goals, so it trains with hindsight relabelling.")
        if probed is not None:
            dataset.count_probe(sum(probed.lengths), probing_seconds)
        if config.evaluation.video:
            try_filming(PolicyPlayer(env, agent.target_policy(), fallback=dataset.fallback))
        evaluation.open(agent)
    threshold_stop = ThresholdStop(stop.threshold)
    budget_stop = BudgetStop(stop.max_episodes, stop.max_steps, stop.max_minutes)
    diagnosis = Diagnosis(evaluation, health := Health())
    callbacks = [
        *([reward_check] if config.init_from else []),
        SoftUpdate(rates.tau, rates.actor_tau, config.ema.tau),
        health,
        diagnosis,
        SlowSimulator(),
        *([LogAgreement()] if config.data.files and not learns_from_logs(config) else []),
        evaluation,
        threshold_stop,
        budget_stop,
        ConfigRecord(config, written, probed),
    ]
    named = evaluation, threshold_stop, budget_stop, diagnosis
    return Parts(agent, dataset, callbacks, *named, config, written)


def auto_keys(config: Config) -> list[str]:
    return [key for key in ADVISED_KEYS if value_at(config, key) == "auto"]


def settle_auto_keys(written: Config, probed: Probe) -> Config:
    config = copy.deepcopy(written)
    advice = advise(probed, config.replay.batch_size, config.policy.action_repeat)
    for key in auto_keys(written):
        value, _, warning = advice[key]
        log.warning("%s=auto is %s.%s", key, value or "null", f" {warning}" if warning else "")
        section, _, name = key.rpartition(".")
        setattr(value_at(config, section) if section else config, name, value)
    return config
