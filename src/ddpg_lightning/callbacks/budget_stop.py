"""Stops at the end of the epoch in which a budget runs out."""

from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.experience.dataset import ExperienceDataset


class BudgetStop(pl.Callback):
    def __init__(self, dataset: ExperienceDataset) -> None:
        self.dataset = dataset
        self.spent: str | None = None

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        self.on_train_epoch_end(trainer, agent)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        self.spent = self.dataset.budget.spent(self.dataset.episodes, self.dataset.steps)
        trainer.should_stop |= self.spent is not None
