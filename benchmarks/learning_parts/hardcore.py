"""BipedalWalkerHardcore: with a config of its own, and with IntelAC and `robust` as they are."""

from collections.abc import Iterator
from pathlib import Path

from learning_parts.experiments import Trial, complete
from learning_parts.runs import Row, checked_row, read_rows
from learning_parts.shipping import film_shipped, ship_best
from learning_parts.tasks import RESULTS, ROOT

from ddpg_lightning.storage.run_folder import RunFolder

HARDCORE_RESULTS = RESULTS / "hardcore.csv"
STUDY = ROOT / "studies/hardcore"
TARGET = 300
SEEDS = range(3)
FILMED_SEED = 1000
PRESET_BUDGETS = {"intel_ac": "stop.max_minutes=120", "robust": "stop.max_steps=200_000"}
LABELS = {"hardcore": "hardcore.yaml", "robust": "robust", "intel_ac": "intel_ac"}


def own_trials() -> list[Trial]:
    return [Trial("hardcore", ROOT / "configs/hardcore.yaml", [], seed) for seed in SEEDS]


def preset_trials() -> Iterator[Trial]:
    settings = ["env.id=BipedalWalkerHardcore-v3", "evaluation.every_steps=25_000"]
    for preset, budget in PRESET_BUDGETS.items():
        yield Trial(preset, None, [*settings, f"algorithm={preset}", budget], 0)


def measure(run: Path) -> Row:
    evaluations = read_rows(RunFolder(run).evaluations)
    return checked_row(run) | {
        "at_steps": " ".join(row["steps"] for row in evaluations),
        "returns": " ".join(f"{float(row['mean']):.0f}" for row in evaluations),
    }


def ship_hardcore() -> None:
    """Of the runs in the study. With none there, the shipped policy stays."""
    rows = {row["seed"]: row for row in read_rows(HARDCORE_RESULTS) if row["config"]}
    runs = [(rows[str(trial.seed)], trial.folder(STUDY)) for trial in own_trials()]
    if kept := [(row, run) for row, run in runs if run.exists()]:
        ship_best("hardcore", kept)
        film_shipped("hardcore", FILMED_SEED, "hardcore.gif")


def complete_hardcore() -> None:
    complete(HARDCORE_RESULTS, [*preset_trials(), *own_trials()], measure, STUDY)
    ship_hardcore()
