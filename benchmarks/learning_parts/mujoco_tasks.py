"""`robust` on three MuJoCo tasks, beside published figures."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from learning_parts.experiments import Trial
from learning_parts.runs import Row, read_rows, row_of

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS = range(3)
SETTINGS = ("stop.max_steps=300_000", "stop.threshold=null", "evaluation.every_steps=25_000")


class References(NamedTuple):
    target: int
    td3: int
    td7: int


TASKS = {
    "HalfCheetah-v5": References(9000, 7316, 15_031),
    "Hopper-v5": References(2000, 733, 2948),
    "Walker2d-v5": References(3000, 1542, 5379),
}


def trials() -> Iterator[Trial]:
    for seed in SEEDS:
        yield from (Trial(env, None, [f"env.id={env}", *SETTINGS], seed) for env in TASKS)


def measure(run: Path) -> Row:
    """The last return in the curve is the score."""
    means = [float(row["mean"]) for row in read_rows(RunFolder(run).evaluations)]
    return row_of(run) | {"returns": " ".join(f"{mean:.0f}" for mean in means)}
