"""Ends a run whose numbers stop being finite, before they can reach a checkpoint."""

import math
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.dataset import ExperienceDataset


class Diverged(RunError):
    """Resuming would only replay it."""


class DivergenceCheck(pl.Callback):
    def __init__(self, dataset: ExperienceDataset) -> None:
        self.dataset = dataset

    def on_train_batch_end(
        self, trainer: pl.Trainer, agent: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        losses = agent.block_losses[-1][1]
        if not math.isfinite(losses.critic):
            raise self.failure(f"the critic loss is not finite ({losses.critic})")
        if losses.actor is not None and not math.isfinite(losses.actor):
            raise self.failure(f"the actor loss is not finite ({losses.actor})")

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        # Each loss is taken before its step, so the last step could still have gone wrong.
        for name, weights in agent.named_parameters():
            if weights.requires_grad and not weights.isfinite().all():
                raise self.failure(f"{name} is not finite")

    def failure(self, what: str) -> RunError:
        dataset, scaling = self.dataset, self.dataset.config.scaling
        remedy = "a lower critics.learning_rate"
        remedy += "" if dataset.config.network.shared else " and actor.learning_rate"
        if not (scaling.observations and scaling.reward_size):
            remedy += ", and scaling.observations=true scaling.reward_size=0.1"
            remedy += " scaling.reward_span=null" if scaling.reward_span else ""
        return Diverged(
            f"{what}, by update {dataset.updates:,}, after step {len(dataset.episode.steps):,} of "
            f"training episode {dataset.episodes:,}. Try a new run with {remedy}."
        )
