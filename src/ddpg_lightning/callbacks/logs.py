"""Keeps the run folder's CSVs, events and policy, and rewinds them to a checkpoint on resuming."""

import os
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.evaluation.evaluator import Trial
from ddpg_lightning.evaluation.score import spread
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.storage.atomic import write_atomically, writing
from ddpg_lightning.storage.csv_log import CsvLog
from ddpg_lightning.storage.events import EventFile
from ddpg_lightning.storage.migration import adopt_closing_evaluation
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import distinct_names

EPISODE_COLUMNS = ("episode", "steps", "length", "return", "seconds")
EVALUATION_COLUMNS = ("episode", "steps", "seconds", "mean", "std", "episodes", "solved")


class Logs(pl.Callback):
    def __init__(self, folder: RunFolder, evaluation: Evaluation, config_text: str) -> None:
        self.folder, self.evaluation, self.config_text = folder, evaluation, config_text
        self.episodes, self.evaluations = self.tables = (
            CsvLog(folder.episodes),
            CsvLog(folder.evaluations),
        )
        self.events = EventFile()
        self.saved_sizes: dict[str, int] = {}
        self.written_policy: bytes | None = None

    def paths(self) -> list[Path]:
        return [self.folder.episodes, self.folder.evaluations, *self.folder.event_files()]

    def on_fit_start(self, trainer: pl.Trainer, agent: Any) -> None:
        write_atomically(self.folder.config, self.config_text.encode())
        self.folder.summary.unlink(missing_ok=True)
        self.rewind()
        metrics = agent.dataset.simulator.config.metrics
        baseline = ["baseline"] if self.evaluation.baseline else []
        headers = [*EPISODE_COLUMNS], [*EVALUATION_COLUMNS, *baseline]
        for table, columns in zip(self.tables, headers, strict=True):
            if not table.path.exists():
                table.append(*columns, *distinct_names(metrics, columns))
        self.write_policy(agent)
        self.events.begin(self.folder.path, agent.dataset.steps)
        self.events.log_config(self.config_text, agent.dataset.steps)

    def rewind(self) -> None:
        for path in self.paths():
            with writing(path):
                if path.name not in self.saved_sizes:
                    path.unlink(missing_ok=True)
                elif path.exists() and path.stat().st_size > self.saved_sizes[path.name]:
                    os.truncate(path, self.saved_sizes[path.name])

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        dataset, episode = agent.dataset, agent.dataset.episode
        row = dataset.episodes, dataset.steps, episode.length, episode.total_reward
        self.episodes.append(*row, round(dataset.clock.seconds, 3), *episode.metrics.values())

    def on_evaluation(self, trainer: pl.Trainer, agent: Any, trial: Trial, is_best: bool) -> None:
        dataset, score = agent.dataset, trial.agent
        when = dataset.episodes, dataset.steps, round(dataset.clock.seconds, 3)
        result = score.mean, spread(score.returns), score.episodes, int(trial.solves)
        baseline = [trial.baseline.mean] if trial.baseline.returns else []
        self.evaluations.append(
            *when, *result, *baseline, *self.evaluation.history.last_metrics.values()
        )
        self.write_policy(agent)

    def on_fit_end(self, trainer: pl.Trainer, agent: Any) -> None:
        self.write_policy(agent)
        for table in self.tables:
            table.close()

    def write_policy(self, agent: Any) -> None:
        policy = self.evaluation.best_file or policy_to_bytes(agent.target_policy())
        if policy != self.written_policy:
            write_atomically(self.folder.policy, policy)
            self.written_policy = policy

    def state_dict(self) -> dict[str, Any]:
        sizes = {path.name: path.stat().st_size for path in self.paths() if path.exists()}
        return {"sizes": sizes, "waiting": [table.waiting for table in self.tables]}

    def on_load_checkpoint(self, trainer: pl.Trainer, agent: Any, checkpoint: dict) -> None:
        by_lead = self.evaluation.goal.threshold == "baseline"
        adopt_closing_evaluation(checkpoint, self.folder, by_lead)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.saved_sizes = state["sizes"]
        self.episodes.waiting, self.evaluations.waiting = state.get("waiting", ["", ""])
