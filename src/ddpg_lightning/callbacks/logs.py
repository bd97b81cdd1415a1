"""Keeps the run folder's CSVs, events and policy, and rewinds them to a checkpoint on resuming."""

import os
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.envs.journal import read_journal
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.score import spread
from ddpg_lightning.policy.file import save_policy
from ddpg_lightning.storage.atomic import write_atomically, writing
from ddpg_lightning.storage.csv_log import CsvLog
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.storage.events import EventFile
from ddpg_lightning.storage.migration import adopt_closing_evaluation
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import distinct_names, shell_command

EPISODE_COLUMNS = ("episode", "steps", "length", "return", "seconds")
EVALUATION_COLUMNS = ("episode", "steps", "seconds", "mean", "std", "episodes", "solved")


class Logs(pl.Callback):
    def __init__(self, folder: RunFolder, evaluation: Evaluation, config_text: str) -> None:
        self.folder, self.evaluation, self.config_text = folder, evaluation, config_text
        self.tables = CsvLog(folder.episodes), CsvLog(folder.evaluations)
        self.episodes, self.evaluations = self.tables
        self.events = EventFile()
        self.saved_sizes: dict[str, int] = {}

    def paths(self) -> list[Path]:
        return [self.folder.episodes, self.folder.evaluations, *self.folder.event_files()]

    def on_fit_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        write_atomically(self.folder.config, self.config_text.encode())
        self.folder.summary.unlink(missing_ok=True)
        self.dataset, self.logged = agent.dataset, agent.dataset.round
        self.rewind()
        metrics = agent.dataset.collector.simulator.metrics
        baseline = ["baseline"] if self.evaluation.baseline else []
        headers = [*EPISODE_COLUMNS], [*EVALUATION_COLUMNS, *baseline]
        for table, columns in zip(self.tables, headers, strict=True):
            if not table.path.exists():
                table.append(*columns, *distinct_names(metrics, columns))
            table.keep_to_header()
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

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        for row in self.new_rows():
            self.episodes.append(*row)
        self.logged = self.dataset.round

    def new_rows(self) -> list[tuple[Any, ...]]:
        if self.dataset.round is self.logged:
            return []
        seconds = round(self.dataset.clock.seconds, 3)
        rows = (
            (number, steps, each.length, each.total_reward, seconds, *each.metrics.values())
            for number, steps, each in self.dataset.collector.numbered_round()
        )
        return [row[: self.episodes.width] for row in rows]

    def on_failure(self, trainer: pl.Trainer, agent: Agent, error: SimulatorError) -> None:
        if error.journal:
            path = self.folder.failures / f"seed-{read_journal(error.journal)[0].seed}.jsonl"
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, error.journal)
            command = shell_command("evaluate", self.folder.path, "--replay", path)
            error.add_note(f"Replay it with: ddpg-lightning {command}")

    def on_evaluation(
        self, trainer: pl.Trainer, agent: Agent, candidate: Candidate, is_best: bool
    ) -> None:
        dataset, score = agent.dataset, candidate.agent
        when = dataset.episodes, dataset.steps, round(dataset.clock.seconds, 3)
        result = score.mean, spread(score.returns), score.episodes, int(candidate.solves)
        baseline = [candidate.baseline.mean] if candidate.baseline.returns else []
        self.evaluations.append(
            *when, *result, *baseline, *self.evaluation.history.last_metrics.values()
        )
        self.write_policy(agent)

    def on_fit_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.write_policy(agent)
        for table in self.tables:
            table.close()

    def write_policy(self, agent: Agent) -> None:
        save_policy(self.evaluation.best_policy or agent.target_policy(), self.folder)

    def state_dict(self) -> dict[str, Any]:
        sizes = {path.name: path.stat().st_size for path in self.paths() if path.exists()}
        # In the middle of an epoch, some of its episodes may have ended.
        waiting = [self.episodes.waiting + csv_text(self.new_rows()), self.evaluations.waiting]
        return {"sizes": sizes, "waiting": waiting}

    def on_load_checkpoint(self, trainer: pl.Trainer, agent: Agent, checkpoint: dict) -> None:
        by_lead = self.evaluation.goal.threshold == "baseline"
        adopt_closing_evaluation(checkpoint, self.folder, by_lead)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.saved_sizes = state["sizes"]
        self.episodes.waiting, self.evaluations.waiting = state.get("waiting", ["", ""])
