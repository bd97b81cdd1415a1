"""`robust` with one part taken out, or one of the sources' parts put in."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from experiments.sweeping import Variant
from experiments.tasks import ROOT


class Task(NamedTuple):
    name: str
    path: Path
    settings: str


SEEDS, MORE_SEEDS = range(100, 105), range(100, 115)
# The reference and one close call get more seeds.
CLOSE_CALLS = ("robust", "no uniform actions")
# It is here for its units and its squared penalty.
HEAT_PUMP = Task(
    "heat pump", ROOT / "examples/heat_pump.yaml", "stop.threshold=baseline critics.bins=null"
)
TASKS = [
    Task("lander", ROOT / "configs/lunar.yaml", "stop.max_steps=60000"),
    Task("Pendulum", ROOT / "configs/pendulum.yaml", "stop.max_steps=15000"),
    Task("car, continuous", ROOT / "configs/mountain_car_continuous.yaml", "stop.max_steps=20000"),
    Task("car", ROOT / "configs/mountain_car.yaml", "stop.max_steps=20000"),
    Task("CartPole", ROOT / "configs/cartpole.yaml", "stop.max_steps=20000"),
    HEAT_PUMP,
]
COMPRESSED = "target.compression=2"  # in every row but one
VARIANTS = {
    "robust": "",
    "no uniform actions": "noise.uniform_share=0",
    "no recent sampling": "replay.name=uniform",
    "one noise size": "noise.sigma_octaves=0",
    "no correlated noise": "noise.correlations=[0]",
    "no saturation penalty": "actor.saturation_penalty=0",
    "no target smoothing": "target.smoothing=0",
    "uniform warm-up": "noise.warmup=uniform",
    "no LayerNorm": "network.layer_norm=false",
    "no observation scaling": "scaling.observations=false",
    "no reward scaling": "scaling.reward_size=null",
    "no compression": "target.compression=null",
    "one critic": "critics.count=1",
    "1-step returns": "target.n_step=1",
    "actor on every update": "actor.every=1",
    "no extra updates": "updates.per_episode=0",
    "argmax, no redraw": "noise.discrete=argmax",
    "no delay": "updates.every_steps=1 soft_update.every=1 soft_update.tau=0.005",
    "with EMA": "ema.share=0.5",
    "with eq. 16": "loss.name=consensus",
    "with learned weights": "loss.name=consensus loss.learn_weights=true",
    "with dual replay": "replay.dual.enabled=true",
}


def applies(overrides: str, task: Task) -> bool:
    if task is HEAT_PUMP:
        return not overrides or overrides.startswith(("scaling.", "target.compression"))
    return "noise.discrete" not in overrides or task.name in ("car", "CartPole")


def variants() -> Iterator[Variant]:
    for name, overrides in VARIANTS.items():
        for task in TASKS:
            if applies(overrides, task):
                settings = [*overrides.split(), *task.settings.split()]
                settings += [] if "compression" in overrides else [COMPRESSED]
                seeds = MORE_SEEDS if name in CLOSE_CALLS and task is not HEAT_PUMP else SEEDS
                yield Variant(name, task.path, settings, seeds)
