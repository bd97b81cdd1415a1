"""Sweeps the runs that a results file lacks, and adds their rows to it."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, append_row, read_rows, row_of
from experiments.tasks import RESULTS, ROOT
from timing.machine import usable_cores

from ddpg_lightning.studies.naming import folder_name


class Variant(NamedTuple):
    name: str
    config: Path | None
    overrides: Sequence[str]
    seeds: Iterable[int]

    def names(self) -> Row:
        return {"variant": self.name, "config": self.config.stem if self.config else ""}

    def study(self, experiment: str) -> Path:
        return ROOT / "studies" / experiment / folder_name("-".join(self.names().values()))

    def runs(self, experiment: str, seeds: Iterable[int]) -> list[Path]:
        return [run for seed in seeds for run in self.study(experiment).glob(f"*/*/seed-{seed}")]


def seeds_left(experiment: str, variant: Variant) -> list[int]:
    """To measure a run again, delete its row, and its folder under studies/."""
    results = RESULTS / f"{experiment}.csv"
    rows = read_rows(results) if results.exists() else []
    done = {int(row["seed"]) for row in rows if variant.names().items() <= row.items()}
    return [seed for seed in variant.seeds if seed not in done]


def complete(
    experiment: str, variants: Iterable[Variant], measure: Callable[[Path], Row] = row_of
) -> None:
    for variant in variants:
        if seeds := seeds_left(experiment, variant):
            sweep(variant, seeds, variant.study(experiment))
            with ProcessPoolExecutor(usable_cores()) as pool:
                for row in pool.map(measure, variant.runs(experiment, seeds)):
                    append_row(RESULTS / f"{experiment}.csv", variant.names() | row)


def sweep(variant: Variant, seeds: list[int], study: Path) -> None:
    flags = [f"--out={study}", f"--seeds={','.join(map(str, seeds))}"]
    flags += [f"--config={variant.config}"] if variant.config else []
    command = [sys.executable, "-m", "ddpg_lightning", "sweep", *variant.overrides, *flags]
    paths = [str(ROOT / "benchmarks"), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run(command, cwd=ROOT, env=variables, check=True)
