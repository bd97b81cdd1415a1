"""`robust` with one part taken out, one rule held at a value, or another part put in."""

from collections.abc import Iterator
from pathlib import Path

from experiments import wide_tasks
from experiments.rows import Row, mean_on, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS = range(100, 103)
# Each config's name in the table, and its budget in steps.
SMALL = {
    "lunar": ("lander", 50_000),
    "pendulum": ("Pendulum", 15_000),
    "mountain_car_continuous": ("car, continuous", 20_000),
    "mountain_car": ("car", 20_000),
    "cartpole": ("CartPole", 20_000),
}
# It is large enough for the embedding, and has no threshold.
WALKER_RUN = [
    "env.id=dm_control/walker-run-v0",
    wide_tasks.HELD_TWICE,
    "stop={threshold: null, max_steps: 35_000}",
    "evaluation={every_steps: 35_000, episodes: 1}",
]
EVERYWHERE = {
    "robust": "",
    "no bins": "critics.bins=null",
    "with priorities": "replay.priority=0.4",
}
ON_SMALL = {
    "always the critics' mean": "target.name=mean",
    "always 1-step returns": "target.n_step=1",
    "no correlated noise": "noise.correlations=[0]",
    "no averaging of the actor": "soft_update.actor_tau=null",
    "no extra updates": "updates.per_episode=0",
}
ON_WALKER_RUN = {
    "always the smaller critic": "target.name=min",
    "always 3-step returns": "target.n_step=3",
    "no embedding": "critics.embedding=0 critics.activation=elu",
    "no ELU": "critics.activation=relu",
}
VARIANTS = EVERYWHERE | ON_SMALL | ON_WALKER_RUN


def variants() -> Iterator[Variant]:
    for name, overrides in (EVERYWHERE | ON_SMALL).items():
        for config, (_, steps) in SMALL.items():
            settings = [*overrides.split(), f"stop.max_steps={steps}"]
            yield Variant(name, ROOT / f"configs/{config}.yaml", settings, SEEDS)
    for name, overrides in (EVERYWHERE | ON_WALKER_RUN).items():
        yield Variant(name, None, [*WALKER_RUN, *overrides.split()], SEEDS)


def measure(run: Path) -> Row:
    row = row_of(run)
    is_scored = row["env"].startswith("dm_control")
    return row | {"score": mean_on(RunFolder(run).checkpoint, range(5)) if is_scored else ""}
