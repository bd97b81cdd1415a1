"""Schedules for γ, the noise and the learning rates. They read the steps, and no budget."""

from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.config.schema import AnnealConfig


def fading(steps: int, pace: int) -> float:
    """1 / √(1 + t / T)"""
    return float((1 + steps / pace) ** -0.5)


def discount(steps: int, first: float, last: float, duration: int) -> float:
    """1 − γ moves geometrically from the first value to the last."""
    done = min(1.0, steps / duration)
    return float(1 - (1 - first) ** (1 - done) * (1 - last) ** done)


class Annealing(pl.Callback):
    def __init__(self, config: AnnealConfig, gamma: float) -> None:
        self.config, self.gamma = config, gamma

    def on_train_epoch_start(self, trainer: pl.Trainer, agent: Any) -> None:
        config, dataset, steps = self.config, agent.dataset, agent.dataset.steps
        if config.first_gamma is not None:
            dataset.gamma = discount(steps, config.first_gamma, self.gamma, config.gamma_steps)
        if config.noise_steps:
            dataset.collector.explorer.size = fading(steps, config.noise_steps)
        if config.rate_steps:
            for optimizer in trainer.optimizers:
                rate = optimizer.defaults["lr"] * fading(steps, config.rate_steps)
                optimizer.param_groups[0]["lr"] = rate
