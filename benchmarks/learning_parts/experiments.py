"""Runs the trials that a results file lacks, and adds a row to it as each one ends."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from learning_parts.runs import Row, read_rows, row_of

import ddpg_lightning


class Trial(NamedTuple):
    variant: str
    config: Path | None
    overrides: Sequence[str]
    seed: int

    def names(self) -> Row:
        return {"variant": self.variant, "config": self.config.stem if self.config else ""}


def run_trial(trial: Trial, measure: Callable[[Path], Row]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [*trial.overrides, f"seed={trial.seed}", f"run_dir={folder}"]
        config = ddpg_lightning.load_config(trial.config, overrides)
        run = ddpg_lightning.train(config, progress=False).run_dir
        return trial.names() | measure(run)


def trials_left(results: Path, trials: Iterable[Trial]) -> list[Trial]:
    """To measure a trial again, delete its row."""
    rows = read_rows(results) if results.exists() else []
    done = {(row["variant"], row["config"], row["seed"]) for row in rows}
    return [trial for trial in trials if (*trial.names().values(), str(trial.seed)) not in done]


def complete(
    results: Path, trials: Iterable[Trial], measure: Callable[[Path], Row] = row_of
) -> None:
    with ProcessPoolExecutor() as pool:
        runs = [pool.submit(run_trial, trial, measure) for trial in trials_left(results, trials)]
        for run in as_completed(runs):
            append_row(results, run.result())


def append_row(path: Path, row: Row) -> None:
    print(*list(row.values())[:9], flush=True)
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, row, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)
