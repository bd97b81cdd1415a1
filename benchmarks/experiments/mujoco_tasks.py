"""`robust` on three MuJoCo tasks, beside published figures."""

from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, read_rows, row_of
from experiments.sweeping import Variant

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS = range(3)
SETTINGS = ("stop.max_steps=300_000", "stop.threshold=null", "evaluation.every_steps=25_000")


class References(NamedTuple):
    td3: int
    td7: int


TASKS = {
    "HalfCheetah-v5": References(7316, 15_031),
    "Hopper-v5": References(733, 2948),
    "Walker2d-v5": References(1542, 5379),
}


def variants() -> list[Variant]:
    settings = [*SETTINGS, "target.compression=2"]
    return [Variant(env, None, [f"env.id={env}", *settings], SEEDS) for env in TASKS]


def measure(run: Path) -> Row:
    """The last return in the curve is the score."""
    means = [float(row["mean"]) for row in read_rows(RunFolder(run).evaluations)]
    return row_of(run) | {"returns": " ".join(f"{mean:.0f}" for mean in means)}
