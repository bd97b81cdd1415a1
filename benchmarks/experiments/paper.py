"""The paper's three claims, at its own values."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from experiments.rows import Row, read_rows, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS = range(5)
STEPS = {"paper_pendulum": 36_000, "paper_mountain_car": 90_000}
GOOD_RETURNS = {"paper_pendulum": -200, "paper_mountain_car": 90}
EVERY_STEPS = 1500
FINAL_POINTS = 5
VARIANTS = {
    "DDPG": ["algorithm=ema_ddpg", "ema.share=0"],
    "EMA": ["algorithm=ema_ddpg"],
    "multi-critic EMA, one replay": ["replay.dual.enabled=false"],
    "multi-critic EMA": [],
}
# The two readings of its "variance 0.2", on the car, at its full length.
WHITE_NOISES = {"white noise, σ = 0.2": 0.2, "white noise, σ = √0.2": 0.447}


def variants() -> Iterator[Variant]:
    for config, steps in STEPS.items():
        for name, overrides in VARIANTS.items():
            settings = [*overrides, f"stop.max_steps={steps}"]
            yield Variant(name, ROOT / f"configs/{config}.yaml", settings, SEEDS)
    for name, sigma in WHITE_NOISES.items():
        settings = [f"noise.sigma={sigma}", "noise.correlations=[0]"]
        yield Variant(name, ROOT / "configs/paper_mountain_car.yaml", settings, [0])


def measure(run: Path) -> Row:
    """Each curve is one cell, with a value for each 1,500 steps."""
    row, evaluations = row_of(run), read_rows(RunFolder(run).evaluations)
    events = EventAccumulator(str(run), {"scalars": 0}).Reload()
    # With several critics, this term of eq. 16 is what one critic's whole loss is.
    tag = "loss/own_error" if "loss/own_error" in events.Tags()["scalars"] else "loss/critic"
    curves = {
        "returns": [(int(each["steps"]), float(each["mean"])) for each in evaluations],
        "td_errors": [(each.step, each.value) for each in events.Scalars(tag)],
    }
    axis = np.arange(EVERY_STEPS, row["steps"] + 1, EVERY_STEPS)
    return row | {
        name: " ".join(f"{value:.4g}" for value in np.interp(axis, *np.transpose(points)))
        for name, points in curves.items()
    }
