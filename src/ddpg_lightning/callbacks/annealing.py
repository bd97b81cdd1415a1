"""Schedules for γ, the noise and the learning rates. They read the steps, and no budget."""

from typing import Any

import numpy as np
import pytorch_lightning as pl

from ddpg_lightning.config.schema import AnnealConfig
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.traits import falls_are_fined, terminations, traits_of

RARE_GAMMA, GOAL_GAMMA = 0.93, 0.98
SHORTEST_EPISODE = 20
# A longer horizon slows learning, so it grows only as far as terminations are the usual end.
TERMINATED_SHARES, HORIZON_GROWTHS = (0.4, 0.6), (1, 4)


def fading(steps: int, pace: int) -> float:
    """1 / √(1 + t / T)"""
    return float((1 + steps / pace) ** -0.5)


def discount(steps: int, first: float, last: float, duration: int) -> float:
    """1 − γ moves geometrically from the first value to the last."""
    done = min(1.0, steps / duration)
    return float(1 - (1 - first) ** (1 - done) * (1 - last) ** done)


def horizon_growth(terminated_share: float) -> float:
    return float(np.interp(terminated_share, TERMINATED_SHARES, HORIZON_GROWTHS))


class Annealing(pl.Callback):
    def __init__(self, config: AnnealConfig, gamma: float) -> None:
        self.config, self.gamma = config, gamma

    def on_train_epoch_start(self, trainer: pl.Trainer, agent: Any) -> None:
        config, dataset, steps = self.config, agent.dataset, agent.dataset.steps
        if isinstance(config.first_gamma, str):
            dataset.gamma = self.adaptive_gamma(dataset)
        elif config.first_gamma is not None:
            dataset.gamma = discount(steps, config.first_gamma, self.gamma, config.gamma_steps)
        if config.noise_steps:
            dataset.collector.explorer.annealed = fading(steps, config.noise_steps)
        if config.rate_steps:
            for optimizer in trainer.optimizers:
                rate = optimizer.defaults["lr"] * fading(steps, config.rate_steps)
                optimizer.param_groups[0]["lr"] = rate

    def adaptive_gamma(self, dataset: ExperienceDataset) -> float:
        """Where rewards are rare, a long horizon buries what an action does in the errors of Q."""
        first = last = self.gamma
        traits, actuators = traits_of(dataset.replay), dataset.collector.explorer.actuators
        if dataset.hindsight:  # no goal lies further off than an episode is long
            episodes = dataset.replay.episodes
            lengths = (episodes.arrays["stop"] - episodes.arrays["first"])[: len(episodes)]
            longest = int(lengths.max(initial=SHORTEST_EPISODE))
            first, last = min(GOAL_GAMMA, 1 - 2 / longest), min(last, 1 - 1 / longest)
        elif traits.is_short_sighted(actuators):
            first = RARE_GAMMA
        elif traits.may_rush(actuators) and not falls_are_fined(dataset.replay):
            last = 1 - (1 - first) / horizon_growth(terminations(dataset.replay).mean())
        return (
            last if first >= last else discount(dataset.steps, first, last, self.config.gamma_steps)
        )
