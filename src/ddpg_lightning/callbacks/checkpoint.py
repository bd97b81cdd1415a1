"""What goes into a checkpoint beside the module, and when one is written."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from ddpg_lightning.config.loading import config_to_yaml
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.probe import Probe
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.storage.checkpoint import (
    CHECKPOINT_VERSION,
    RUN_KEY,
    bytes_to_tensor,
    write_checkpoint,
)


class ExperienceState(pl.Callback):
    """Puts the dataset and the policy in every checkpoint, whichever callback writes it."""

    def __init__(self, dataset: ExperienceDataset, written: Config, probe: Probe | None) -> None:
        self.dataset, self.written, self.probe = dataset, written, probe

    def on_save_checkpoint(self, trainer: pl.Trainer, agent: Any, checkpoint: dict) -> None:
        checkpoint[RUN_KEY] = {
            "version": CHECKPOINT_VERSION,
            "config": config_to_yaml(self.written),
            "probe": self.probe and dataclasses.asdict(self.probe),
            "policy": bytes_to_tensor(policy_to_bytes(self.dataset.target_policy())),
            "experience": self.dataset.snapshot(),
        }

    def on_load_checkpoint(self, trainer: pl.Trainer, agent: Any, checkpoint: dict) -> None:
        self.dataset.restore(checkpoint[RUN_KEY]["experience"])


class AtomicIO(TorchCheckpointIO):
    """Lightning's own write is atomic only on the temp folder's disk, and hides PermissionError."""

    def save_checkpoint(self, checkpoint: dict, path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))


class TimedCheckpoint(Checkpoint):
    """Saves at the start, by the clock and at the end, always between two episodes."""

    def __init__(self, dataset: ExperienceDataset, path: str | Path, every_seconds: float = 60):
        self.dataset, self.path, self.every_seconds = dataset, Path(path), every_seconds
        self.saved_at = 0.0
        self.saved_episodes: int | None = None
        self.saved_steps = 0

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        if trainer.ckpt_path is None:
            self.save(trainer)
        else:
            self.note_saved()

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if is_last or time.monotonic() - self.saved_at >= self.every_seconds:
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
        self.saved_episodes, self.saved_steps = self.dataset.episodes, self.dataset.steps
