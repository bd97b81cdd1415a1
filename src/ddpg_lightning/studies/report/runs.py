"""Finding runs under folders, and reading what a report needs of each."""

import csv
import io
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import CONFIG_VERSION
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import (
    TRIALS_FOLDER_NAME,
    TUNE_DATABASE_NAME,
    Manifest,
    read_manifest,
    refuse_newer,
    seed_folder,
)
from ddpg_lightning.studies.settings import Settings, read_run_config, settings_of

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
    manifest: Manifest | None = None

    @property
    def solved(self) -> bool:
        return self.summary is not None and bool(self.summary["solved"])

    def cost_to_solve(self, unit: str) -> float:
        """Infinite for an unsolved run, so that it ranks behind every solved one."""
        return float(self.summary[unit]) if self.summary and self.solved else math.inf

    @property
    def metrics(self) -> dict[str, float | None]:
        """Of its last evaluation."""
        return (self.summary or {}).get("metrics") or {}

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
        found = list(_runs_under(folder))
        if not found:
            raise InputError(f"{folder} holds no runs.")
        runs |= {run.folder.resolve(): run for run in found}
    return list(runs.values())


def read_run(path: Path, manifest: Manifest | None = None) -> Run:
    folder = RunFolder(path)
    config = read_run_config(folder.config)
    refuse_newer(folder.config, config.get("version"), CONFIG_VERSION)
    return Run(
        path,
        config.get("seed", 0),
        settings_of(config),
        _read_summary(folder),
        _read_evaluations(folder.evaluations),
        manifest,
    )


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
        run_names = sorted(name for name in children if _is_run(here / name))
        yield from (read_run(here / name, manifest) for name in run_names)
        if manifest:
            yield from _runs_not_begun(here, manifest)
        # A search's trials chose its winner, so they are no evidence for it.
        skipped = {*run_names, TRIALS_FOLDER_NAME} if TUNE_DATABASE_NAME in files else {*run_names}
        children[:] = sorted(name for name in children if name not in skipped)


def _is_run(path: Path) -> bool:
    folder = RunFolder(path)
    logs = (folder.summary, folder.episodes, folder.evaluations)
    return folder.config.is_file() and any(log.is_file() for log in logs)


def _runs_not_begun(variant_folder: Path, manifest: Manifest) -> Iterator[Run]:
    settings = settings_of(manifest.config)
    for seed in manifest.seeds:
        path = seed_folder(variant_folder, seed)
        if not _is_run(path):
            yield Run(path, seed, settings, None, _as_columns([]), manifest)


def _read_summary(folder: RunFolder) -> dict[str, Any] | None:
    summary = folder.read_summary()
    if summary is None:
        return None
    for name in ("solved", *COSTS):
        if not isinstance(summary.get(name), int | float):
            found = json.dumps(summary.get(name))
            raise InputError(f"{folder.summary} is damaged: '{name}' is {found}.")
    return summary


def _read_evaluations(path: Path) -> dict[str, np.ndarray]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    # A killed run may end in a torn line, whose numbers would be wrong.
    reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
    try:
        return _as_columns([[float(row[name]) for name in _CURVE_COLUMNS] for row in reader])
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is damaged at line {reader.line_num} ({error}).") from None


def _as_columns(rows: list[list[float]]) -> dict[str, np.ndarray]:
    table = np.array(rows, dtype=float).reshape(-1, len(_CURVE_COLUMNS))
    return dict(zip(_CURVE_COLUMNS, table[np.isfinite(table).all(axis=1)].T, strict=True))
