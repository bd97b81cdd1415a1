"""Keeps the run folder's CSVs, events and policy, and rewinds them to a checkpoint on resuming."""

import os
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.loading import config_to_yaml
from ddpg_lightning.config.schema import Config
from ddpg_lightning.evaluation.judge import Verdict
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.storage.atomic import write_atomically, writing
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.storage.events import EventFile
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import distinct_names

EPISODE_COLUMNS = ("episode", "steps", "length", "return", "seconds")
EVALUATION_COLUMNS = ("episode", "steps", "seconds", "mean", "std", "episodes", "solved")


class RunRecords(pl.Callback):
    """Must come before `ThresholdStop`, which may evaluate as training starts."""

    def __init__(self, folder: RunFolder, threshold_stop: ThresholdStop, written: Config) -> None:
        self.written = written
        self.folder = folder
        self.threshold_stop = threshold_stop
        self.dataset = threshold_stop.dataset
        self.events = EventFile()
        self.saved_sizes: dict[str, int] = {}
        self.written_policy: bytes | None = None
        threshold_stop.listeners.append(self.record_evaluation)

    def logs(self) -> list[Path]:
        return [self.folder.episodes, self.folder.evaluations, *self.folder.event_files()]

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        folder, config = self.folder, config_to_yaml(self.written)
        write_atomically(folder.config, config.encode())
        folder.summary.unlink(missing_ok=True)
        self.rewind()
        with_baseline = ["baseline"] if self.written.baseline else []
        for path, columns in [
            (folder.episodes, [*EPISODE_COLUMNS]),
            (folder.evaluations, [*EVALUATION_COLUMNS, *with_baseline]),
        ]:
            if not path.exists():
                append_row(path, *columns, *distinct_names(self.written.env.metrics, columns))
        self.write_policy()
        self.events.begin(folder.path, self.dataset.steps)
        self.events.log_config(config, self.dataset.steps)

    def rewind(self) -> None:
        for path in self.logs():
            if path.name not in self.saved_sizes:
                path.unlink(missing_ok=True)
            elif path.exists() and path.stat().st_size > self.saved_sizes[path.name]:
                os.truncate(path, self.saved_sizes[path.name])

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        dataset, episode = self.dataset, self.dataset.episode
        row = dataset.episodes, dataset.steps, len(episode.steps), episode.total_reward
        seconds = round(dataset.budget.seconds, 3)
        append_row(self.folder.episodes, *row, seconds, *episode.metrics.values())

    def record_evaluation(self, verdict: Verdict) -> None:
        dataset = self.dataset
        when = dataset.episodes, dataset.steps, round(dataset.budget.seconds, 3)
        agent, baseline = verdict.agent, [verdict.baseline.mean] if verdict.baseline else []
        result = agent.mean, agent.std, agent.episodes, int(verdict.solved), *baseline
        append_row(self.folder.evaluations, *when, *result, *agent.metrics.values())
        self.write_policy()

    def on_train_end(self, trainer: pl.Trainer, agent: Any) -> None:
        self.write_policy()

    def write_policy(self) -> None:
        policy = self.threshold_stop.best_policy or policy_to_bytes(self.dataset.target_policy())
        if policy != self.written_policy:
            write_atomically(self.folder.policy, policy)
            self.written_policy = policy

    def state_dict(self) -> dict[str, Any]:
        return {"sizes": {path.name: path.stat().st_size for path in self.logs() if path.exists()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.saved_sizes = state["sizes"]


def append_row(path: Path, *cells: float | str | None) -> None:
    with writing(path), path.open("ab") as file:
        file.write(csv_text([cells]).encode())
