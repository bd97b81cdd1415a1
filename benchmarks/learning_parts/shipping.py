"""Copies a task's best policy to policies/, scores it anew, and films it."""

import shutil
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from learning_parts.runs import Row, read_rows, write_rows
from learning_parts.tasks import RESULTS, ROOT, TASKS

from ddpg_lightning.evaluation.saved import saved_entrant
from ddpg_lightning.evaluation.video import film, prepare_filming
from ddpg_lightning.storage.run_folder import RunFolder

# Not those that chose it.
SCORING_SEEDS = range(1000, 1100)


def policy_file(config: str) -> Path:
    return ROOT / f"policies/{config}.safetensors"


def ship_best(config: str, candidates: Iterable[tuple[Row, Path]]) -> None:
    row, run = max(candidates, key=lambda pair: float(pair[0]["further_mean"]))
    shutil.copy(RunFolder(run).policy, policy_file(config))
    mean = statistics.fmean(saved_entrant(policy_file(config))[0].play(SCORING_SEEDS).returns)
    shipped = {each["config"]: each for each in read_rows(RESULTS / "policies.csv")}
    shipped[config] = {"config": config, "seed": row["seed"], "mean": round(mean, 1)}
    write_rows(RESULTS / "policies.csv", list(shipped.values()))


def film_shipped(config: str, seed: int, name: str) -> None:
    path = ROOT / "docs/images" / name
    prepare_filming(path.suffix.removeprefix("."))
    film(saved_entrant(policy_file(config))[0], [seed], path)


def ship_suite(runs: Sequence[Path], rows: Sequence[Row]) -> None:
    pairs = list(zip(rows, runs, strict=True))
    for env, task in TASKS.items():
        ship_best(task.config, (pair for pair in pairs if pair[0]["env"] == env))
    film_shipped("lunar", 5, "landing.gif")
