"""`robust` with one part taken out, one rule held at a value, or another part put in."""

from collections.abc import Iterator
from pathlib import Path

from experiments import wide_tasks
from experiments.rows import Row, mean_on, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS, SCORING_SEEDS = range(100, 103), range(5)
# Each config's name in the table, and its budget in steps.
SMALL = {
    "lunar": ("lander", 40_000),
    "pendulum": ("Pendulum", 15_000),
    "mountain_car_continuous": ("car", 20_000),
    "cartpole": ("CartPole", 20_000),
}
WALKER_RUN = [
    "env.id=dm_control/walker-run-v0",
    wide_tasks.HELD_TWICE,
    "stop={threshold: null, max_steps: 30_000}",
    "evaluation={every_steps: 30_000, episodes: 1}",
]
EVERY_TASK = " ".join([*SMALL, "walker-run"])
# The overrides, and the tasks on which they are tried.
VARIANTS = {
    "robust": ("", EVERY_TASK),
    "no model": ("critics.embedding=64", "walker-run"),
    "no model or embedding": ("critics.embedding=0 critics.activation=elu", "pendulum walker-run"),
    "no bins": ("critics.bins=null", "lunar pendulum cartpole"),
    "fixed noise": ("noise.sigma=0.2", "pendulum walker-run"),
    "no caution where episodes terminate": (
        "target.name=mean target.n_step=1 soft_update.actor_tau=null gamma=0.99",
        "lunar cartpole",
    ),
    "that caution everywhere": ("target.name=min target.n_step=3", "pendulum walker-run"),
    "no correlated noise": ("noise.correlations=[0]", "mountain_car_continuous"),
    "no random discrete actions": ("noise.uniform_share=0", "cartpole"),
    "no extra updates": ("updates.per_episode=0", "pendulum cartpole"),
}


def variants() -> Iterator[Variant]:
    for name, (overrides, tasks) in VARIANTS.items():
        for task in tasks.split():
            if task in SMALL:
                settings = [*overrides.split(), f"stop.max_steps={SMALL[task][1]}"]
                yield Variant(name, ROOT / f"configs/{task}.yaml", settings, SEEDS)
            else:
                yield Variant(name, None, [*WALKER_RUN, *overrides.split()], SEEDS)


def measure(run: Path) -> Row:
    row = row_of(run)
    is_scored = row["env"].startswith("dm_control")
    return row | {"score": mean_on(RunFolder(run).checkpoint, SCORING_SEEDS) if is_scored else ""}
