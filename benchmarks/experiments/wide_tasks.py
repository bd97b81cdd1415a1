"""`robust` on eleven public tasks, beside the best published scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, mean_on, read_rows, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS, SCORING_SEEDS = range(3), range(20)
# A step is then two of the simulator's, as in the published runs.
HELD_TWICE = "env.wrappers={name: RepeatAction, args: {num_repeats: 2}}"


class Published(NamedTuple):
    simba: int
    mrq: int
    flash_sac: int | None = None


DMC = {
    "cheetah-run": Published(802, 842),
    "walker-run": Published(764, 671),
    "quadruped-walk": Published(947, 930),
    "acrobot-swingup": Published(240, 206),
    "hopper-hop": Published(141, 73),
    "cartpole-swingup_sparse": Published(438, 715),
    "finger-turn_hard": Published(640, 639),
}
IN_BOTH_PRECISIONS = "walker-run", "finger-turn_hard"
GYMNASIUM = {
    "HalfCheetah-v5": Published(9892, 10_835, 11_481),
    "Hopper-v5": Published(3502, 2469, 3674),
    "Walker2d-v5": Published(5499, 4509, 6050),
    "Ant-v4": Published(6200, 4674, 6087),
}


def name_of(task: str, effort: int) -> str:
    return task if effort == 1 else f"{task}, effort {effort}"


def variants(effort: int = 1) -> Iterator[Variant]:
    """Other efforts are for DMC alone."""
    common = [
        "stop.threshold=null",
        "evaluation={every_steps: 25_000, episodes: 2}",
        f"effort={effort}",
    ]
    for task in DMC:
        settings = [f"env.id=dm_control/{task}-v0", HELD_TWICE, "stop.max_steps=100_000"]
        yield Variant(name_of(task, effort), None, [*settings, *common], SEEDS)
    for task in GYMNASIUM if effort == 1 else ():
        yield Variant(task, None, [f"env.id={task}", "stop.max_steps=300_000", *common], SEEDS)


def in_float32() -> Iterator[Variant]:
    """To show what bf16 costs."""
    for variant in variants():
        if variant.name in IN_BOTH_PRECISIONS:
            overrides = [*variant.overrides, "precision=float32"]
            yield variant._replace(name=f"{variant.name}, float32", overrides=overrides)


def model_based() -> Iterator[Variant]:
    for variant in variants():
        if variant.name in DMC:
            name, config = f"{variant.name}, model", ROOT / "examples/model_based.yaml"
            yield variant._replace(name=name, config=config)


def measure(run: Path) -> Row:
    """The score is the last policy's, which the checkpoint has, and not the best one's."""
    folder = RunFolder(run)
    curve = " ".join(f"{float(row['mean']):.0f}" for row in read_rows(folder.evaluations))
    return row_of(run) | {"score": mean_on(folder.checkpoint, SCORING_SEEDS), "returns": curve}
