"""A run as a row of a results file."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.storage.run_folder import RunFolder

Row = dict[str, Any]
KEPT = ("env", "seed", "solved", "episodes", "steps", "eval_steps", "seconds")
FURTHER_SEEDS = range(500)


def row_of(run: Path) -> Row:
    summary = RunFolder(run).read_summary()
    return {name: summary[name] for name in KEPT}


def row_with_best(run: Path) -> Row:
    return row_of(run) | {"best_return": f"{RunFolder(run).read_summary()['best_return']:.5g}"}


def checked_row(run: Path, seeds: Sequence[int] = FURTHER_SEEDS) -> Row:
    return row_of(run) | {"further_mean": mean_on(run, seeds)}


def mean_on(policy: Path, seeds: Sequence[int]) -> float:
    player = open_saved(policy).player
    player.actor = quickest_actor(list(player.policy.operations))
    return round(player.play(seeds).mean, 2)


def append_row(path: Path, row: Row) -> None:
    print(*list(row.values())[:10], flush=True)
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, row, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerow(row)


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
