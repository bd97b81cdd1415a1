"""Runs the trials that a results file lacks, and adds a row to it as each one ends."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from learning_parts.runs import Row, read_rows, row_of

import ddpg_lightning
from ddpg_lightning.storage.run_folder import RunFolder


class Trial(NamedTuple):
    variant: str
    config: Path | None
    overrides: Sequence[str]
    seed: int

    def names(self) -> Row:
        return {"variant": self.variant, "config": self.config.stem if self.config else ""}

    def folder(self, study: Path) -> Path:
        return study / self.variant / f"seed-{self.seed}"


def run_trial(trial: Trial, measure: Callable[[Path], Row], study: Path | None) -> Row:
    """A run in a `study` is kept there, and carries on if it was stopped."""
    with tempfile.TemporaryDirectory() as scratch:
        run = trial.folder(study) if study else Path(scratch)
        if RunFolder(run).holds_run():
            ddpg_lightning.resume(run, progress=False)
        else:
            overrides = [*trial.overrides, f"seed={trial.seed}", f"run_dir={run}"]
            ddpg_lightning.train(trial.config, overrides, progress=False)
        return trial.names() | measure(run)


def trials_left(results: Path, trials: Iterable[Trial]) -> list[Trial]:
    """To measure a trial again, delete its row, and its folder if it has one."""
    rows = read_rows(results) if results.exists() else []
    done = {(row["variant"], row["config"], row["seed"]) for row in rows}
    return [trial for trial in trials if (*trial.names().values(), str(trial.seed)) not in done]


def complete(
    results: Path,
    trials: Iterable[Trial],
    measure: Callable[[Path], Row] = row_of,
    study: Path | None = None,
) -> None:
    left = trials_left(results, trials)
    with ProcessPoolExecutor() as pool:
        runs = [pool.submit(run_trial, trial, measure, study) for trial in left]
        for run in as_completed(runs):
            append_row(results, run.result())


def append_row(path: Path, row: Row) -> None:
    print(*list(row.values())[:9], flush=True)
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, row, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)
