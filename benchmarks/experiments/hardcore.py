"""BipedalWalkerHardcore: with a config of its own, and with IntelAC and `robust` as they are."""

from collections.abc import Iterator
from pathlib import Path

from experiments.rows import Row, checked_row, read_rows
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.storage.run_folder import RunFolder

OWN = Variant("hardcore", ROOT / "configs/hardcore.yaml", [], range(3))
THRESHOLD = 300
PRESET_SETTINGS = {
    "intel_ac": "stop.max_steps=1_960_000 evaluation.every_steps=100_000",
    "robust": "stop.max_steps=1_900_000",
}
LABELS = {
    "hardcore": "hardcore.yaml",
    "robust": "robust",
    "intel_ac": "intel_ac",
}


def variants() -> Iterator[Variant]:
    for preset, keys in PRESET_SETTINGS.items():
        settings = ["env.id=BipedalWalkerHardcore-v3", f"algorithm={preset}", *keys.split()]
        yield Variant(preset, None, settings, [0])
    yield OWN


def measure(run: Path) -> Row:
    evaluations = read_rows(RunFolder(run).evaluations)
    return checked_row(run, range(100)) | {
        "at_steps": " ".join(row["steps"] for row in evaluations),
        "returns": " ".join(f"{float(row['mean']):.0f}" for row in evaluations),
    }
