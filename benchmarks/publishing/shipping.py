"""Copies a task's policy to policies/, scores it anew, and films it."""

import shutil
from pathlib import Path

from experiments.rows import mean_on, read_rows, write_rows
from experiments.sweeping import Variant
from experiments.tasks import RESULTS, ROOT

from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.evaluation.video import film, prepare_filming
from ddpg_lightning.storage.run_folder import RunFolder

# Not those on which the run was evaluated.
SCORING_SEEDS = range(1000, 1100)


def policy_file(config: str) -> Path:
    return ROOT / f"policies/{config}.safetensors"


def ship_first(experiment: str, variant: Variant) -> bool:
    """Ships the run of the variant's first seed. If studies/ lacks it, the shipped policy stays."""
    config, seed = variant.config.stem, min(variant.seeds)
    if runs := variant.runs(experiment, [seed]):
        shutil.copy(RunFolder(runs[0]).policy, policy_file(config))
        mean = round(mean_on(policy_file(config), SCORING_SEEDS), 1)
        shipped = {each["config"]: each for each in read_rows(RESULTS / "policies.csv")}
        shipped[config] = {"config": config, "seed": seed, "mean": mean}
        write_rows(RESULTS / "policies.csv", list(shipped.values()))
    return bool(runs)


def film_shipped(config: str, seed: int, name: str) -> None:
    path = ROOT / "docs/images" / name
    prepare_filming(path.suffix.removeprefix("."))
    film(open_saved(policy_file(config)).player, [seed], path)
