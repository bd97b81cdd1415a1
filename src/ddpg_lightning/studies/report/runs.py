"""Finding runs under folders, and reading what a report needs of each."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import (
    TRIALS_FOLDER_NAME,
    TUNE_DATABASE_NAME,
    Manifest,
    read_manifest,
    seed_folder,
)
from ddpg_lightning.studies.reading import read_run_config, read_summary
from ddpg_lightning.studies.settings import Settings, settings_of

COSTS = ("episodes", "steps", "seconds")
_CURVE_COLUMNS = ("steps", "seconds", "mean")


@dataclass(frozen=True)
class Run:
    folder: Path
    seed: int
    settings: Settings
    summary: dict[str, Any] | None
    """None for a run that failed, was stopped or has not begun."""
    evaluations: dict[str, np.ndarray]
    manifest: Manifest | None

    @property
    def solved(self) -> bool:
        return self.summary is not None and bool(self.summary["solved"])

    def cost_to_solve(self, unit: str) -> float:
        """Returns what solving took in this unit, or infinity, so that unsolved runs rank last."""
        return float(self.summary[unit]) if self.summary and self.solved else math.inf

    @property
    def metrics(self) -> dict[str, float | None]:
        """Returns the metrics of its last evaluation."""
        return (self.summary or {}).get("metrics") or {}

    @property
    def missing_metrics(self) -> dict[str, int]:
        """How many episodes of its last evaluation gave no value, by metric."""
        return (self.summary or {}).get("missing_metrics") or {}

    @property
    def breaks_bounds(self) -> bool:
        """Returns whether its last evaluation broke a bound."""
        if verdicts := (self.summary or {}).get("final_require"):
            return not all(each["kept"] for each in verdicts)
        # An older summary holds only means.
        reports = (self.summary or {}).get("require") or []
        bounds = (Bound(each["metric"], each["side"], each["limit"]) for each in reports)
        return not all(bound.is_kept(self.metrics.get(bound.metric)) for bound in bounds)

    @property
    def baseline(self) -> dict[str, Any] | None:
        return (self.summary or {}).get("baseline")

    @property
    def final_return(self) -> float | None:
        if self.summary is None:
            return None
        if self.summary.get("final_return") is not None:
            return float(self.summary["final_return"])
        # The clock cut the last evaluation short, so the one before it stands in.
        means = self.evaluations["mean"]
        return float(means[-1]) if len(means) else None


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """Every run under the folders, with those that a sweep planned and did not finish."""
    runs: dict[Path, Run] = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name run folders or studies.")
        if not (found := list(_runs_under(folder))):
            raise InputError(f"{folder} holds no runs.")
        runs |= {run.folder.resolve(): run for run in found}
    return list(runs.values())


def read_run(path: Path, manifest: Manifest | None = None) -> Run:
    """Reads a run. A sweep's manifest stands in for a missing config.yaml."""
    folder = RunFolder(path)
    if folder.config.is_file():
        config = read_run_config(folder.config)
    elif manifest and (seed := re.fullmatch(r"seed-([0-9]+)", path.resolve().name)):
        config = manifest.config | {"seed": int(seed[1])}
    else:
        raise InputError(
            f"{path} holds a run's results but no config.yaml, so its variant is unknown. "
            "Restore that file, or move the run out of the folders reported on."
        )
    summary, curves = read_summary(path), _read_evaluations(folder.evaluations)
    return Run(path, config.get("seed", 0), settings_of(config), summary, curves, manifest)


def _runs_under(root: Path) -> Iterator[Run]:
    if _is_run(root):
        yield read_run(root, read_manifest(root.resolve().parent))
        return
    seen: set[Path] = set()
    for parent, children, files in os.walk(root, followlinks=True):
        here = Path(parent)
        if here.resolve() in seen:
            children.clear()
            continue
        seen.add(here.resolve())
        manifest = read_manifest(here)
        planned = (seed_folder(here, seed).name for seed in (manifest.seeds if manifest else []))
        run_names = {*planned, *(name for name in children if _is_run(here / name))}
        yield from (read_run(here / name, manifest) for name in sorted(run_names))
        # A search's trials chose its winner, so they are no evidence for it.
        skipped = {*run_names, TRIALS_FOLDER_NAME} if TUNE_DATABASE_NAME in files else run_names
        children[:] = sorted(name for name in children if name not in skipped)


def _is_run(path: Path) -> bool:
    """Returns whether a folder holds a run. One file with a common name is not enough."""
    folder = RunFolder(path)
    files = (folder.config, folder.summary, folder.episodes)
    return folder.evaluations.is_file() or sum(file.is_file() for file in files) > 1


def _read_evaluations(path: Path) -> dict[str, np.ndarray]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    # A killed run may end in a torn line, whose numbers would be wrong.
    reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
    try:
        rows = [[float(row[name]) for name in _CURVE_COLUMNS] for row in reader]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is damaged at line {reader.line_num} ({error}).") from None
    table = np.array(rows, dtype=float).reshape(-1, len(_CURVE_COLUMNS))
    return dict(zip(_CURVE_COLUMNS, table[np.isfinite(table).all(axis=1)].T, strict=True))
