"""When a checkpoint is written. The agent and the other callbacks say what goes into it."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.storage.checkpoint import write_checkpoint

PATIENCE_SECONDS = 10


class AtomicIO(TorchCheckpointIO):
    """Writes checkpoints atomically.

    Lightning's own write is atomic only on the temp folder's disk, and hides PermissionError.
    """

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))


class TimedCheckpoint(Checkpoint):
    """Saves at the start, by the clock, when the simulator fails and at the end.

    It waits for the episode's end, from which a run resumes exactly, unless that is long in coming.

    Lightning calls a Checkpoint after all other callbacks.
    """

    def __init__(self, dataset: ExperienceDataset, path: str | Path, every_seconds: float = 60):
        self.dataset, self.path, self.every_seconds = dataset, Path(path), every_seconds
        self.saved_at = self.epoch_began = 0.0
        self.saved_episodes: int | None = None
        self.saved_steps = 0
        self.is_training = False

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.is_training = True
        if trainer.ckpt_path is None:
            self.save(trainer)
        else:
            self.note_saved()

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        # At the last too, since the closing evaluation may be long.
        is_due = time.monotonic() - self.saved_at >= self.every_seconds
        if trainer.should_stop or is_due or self.saved_at > self.epoch_began:
            self.save(trainer)

    def on_train_epoch_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.epoch_began = time.monotonic()

    def on_tick(self, trainer: pl.Trainer, agent: Agent) -> None:
        due_at = max(self.saved_at + self.every_seconds, self.epoch_began)
        if time.monotonic() >= due_at + PATIENCE_SECONDS:
            self.save(trainer)

    def on_train_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.is_training = False
        self.save(trainer)

    def on_exception(self, trainer: pl.Trainer, agent: Agent, exception: BaseException) -> None:
        if self.is_training and exception is self.dataset.failure:
            self.save(trainer)

    def save(self, trainer: pl.Trainer) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        usual, trainer.strategy.checkpoint_io = trainer.strategy.checkpoint_io, AtomicIO()
        try:
            trainer.save_checkpoint(self.path, weights_only=False)
        finally:
            trainer.strategy.checkpoint_io = usual
        self.note_saved()

    def note_saved(self) -> None:
        self.saved_at = time.monotonic()
        self.saved_episodes = self.dataset.episodes - len(self.dataset.collector.open_episodes)
        self.saved_steps = self.dataset.steps
