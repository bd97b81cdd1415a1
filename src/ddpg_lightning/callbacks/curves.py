"""Logs the learning curves, once an episode, against environment steps."""

import statistics
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.envs.metrics import Figures
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.policy.operations import affine

MOST_STEPS_VALUED = 256
LOSS_CURVES = {"critic": "loss/critic", "actor": "loss/actor"}
ENSEMBLE_CURVES = {
    "mean_error": "loss/mean_error",
    "own_error": "loss/own_error",
    "disagreement": "loss/disagreement",
}


def log_curves(trainer: pl.Trainer, curves: dict[str, float], steps: int) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(curves, step=steps)


def metric_curves(who: str, metrics: Figures) -> dict[str, float]:
    return {f"{who}_metrics/{name}": value for name, value in metrics.items() if value is not None}


class ValueCheck(NamedTuple):
    """Means over the start of an episode, in the environment's own reward units."""

    q: float
    spread: float
    obtained: float


def check_values(agent: Agent, dataset: ExperienceDataset) -> ValueCheck:
    """Only the first quarter counts, since near a time limit Q expects rewards that never come."""
    episode, scaling = dataset.episode, dataset.scaling
    count = min(MOST_STEPS_VALUED, max(1, len(episode) // 4))
    observations = affine(np.array(episode.observations[:count]), scaling.centre, scaling.scale)
    actions = np.array(episode.actions[:count], np.float32)
    inputs = (torch.from_numpy(array).to(agent.device) for array in (observations, actions))
    values = agent.values(*inputs).cpu().numpy().astype(np.float64) / scaling.reward_scale
    obtained = episode.discounted_returns(float(dataset.config.gamma))[:count]
    return ValueCheck(float(values.mean()), float(values.std(axis=0).mean()), sum(obtained) / count)


class Curves(pl.Callback):
    def __init__(self, dataset: ExperienceDataset) -> None:
        self.dataset = dataset
        self.latest: dict[str, float] = {}
        self.epoch_began = 0.0

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        self.epoch_began = self.dataset.budget.seconds

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        dataset, episode = self.dataset, self.dataset.episode
        now, values = dataset.budget.seconds, check_values(agent, dataset)
        curves = {
            "train/return": episode.total_reward,
            "train/length": len(episode.steps),
            "speed/steps_per_second": len(episode.steps) / (now - self.epoch_began),
            "value/q": values.q,
            "value/discounted_return": values.obtained,
            **self.loss_curves(agent),
            **{f"weights/{name}": weight for name, weight in agent.loss_weights().items()},
            **metric_curves("train", episode.metrics),
        }
        self.epoch_began = now
        if (saturated := episode.saturated_share()) is not None:
            curves["actions/saturated"] = saturated
        if dataset.config.critics.count > 1:
            curves["value/disagreement"] = values.spread
        if second := dataset.second_buffer:
            batch_size = dataset.config.replay.batch_size
            curves["replay/second_fill"] = second.fill
            rows = second.rows_per_batch(batch_size, dataset.updates)
            curves["replay/second_share"] = rows / batch_size
        self.latest = curves
        log_curves(trainer, curves, dataset.steps)
        agent.log_for_monitors("train/return", episode.total_reward)

    def loss_curves(self, agent: Agent) -> dict[str, float]:
        config = agent.config
        is_ensemble = config.critics.count > 1 or config.loss.name == "consensus"
        curves = {}
        for field, name in (LOSS_CURVES | (ENSEMBLE_CURVES if is_ensemble else {})).items():
            blocks = [(getattr(losses, field), updates) for updates, losses in agent.block_losses]
            if blocks := [block for block in blocks if block[0] is not None]:
                curves[name] = statistics.fmean(*zip(*blocks, strict=True))
        return curves
