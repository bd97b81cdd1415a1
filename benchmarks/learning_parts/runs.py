"""Runs a sweep, and keeps a row for each of its runs."""

import csv
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from learning_parts.tasks import TASKS

from ddpg_lightning.evaluation.saved import saved_entrant
from ddpg_lightning.storage.run_folder import RunFolder

Row = dict[str, Any]
KEPT = ("env", "seed", "solved", "episodes", "steps", "eval_steps", "seconds")
FURTHER_SEEDS = range(100)


def sweep(study: Path, seeds: str) -> list[Path]:
    """The run folders. Runs that the study has finished are not repeated."""
    configs = [task.path for task in TASKS.values()]
    arguments = ["--config", *configs, "--seeds", seeds, "--out", study]
    subprocess.run([sys.executable, "-m", "ddpg_lightning", "sweep", *arguments], check=True)
    return sorted(path.parent for path in study.glob("*/*/seed-*/summary.json"))


def row_of(run: Path) -> Row:
    summary = RunFolder(run).read_summary()
    return {name: summary[name] for name in KEPT}


def row_with_best(run: Path) -> Row:
    return row_of(run) | {"best_return": f"{RunFolder(run).read_summary()['best_return']:.5g}"}


def checked_row(run: Path) -> Row:
    played = saved_entrant(run)[0].play(FURTHER_SEEDS)
    return row_of(run) | {"further_mean": round(statistics.fmean(played.returns), 1)}


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
