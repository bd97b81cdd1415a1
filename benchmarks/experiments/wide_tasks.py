"""`robust` on fifteen public tasks, beside published scores at the same number of steps."""

from collections.abc import Iterator
from pathlib import Path

from experiments.rows import Row, mean_on, read_rows, row_of
from experiments.sweeping import Variant

from ddpg_lightning.storage.run_folder import RunFolder

SEEDS, SCORING_SEEDS = range(3), range(20)
STEPS, EVERY_STEPS = 100_000, 25_000
# A step is then two of the simulator's, as in the published runs.
HELD_TWICE = "env.wrappers={name: RepeatAction, args: {num_repeats: 2}}"

# For each method, its score after half of the steps and after all of them.
METHODS = "BRO", "SimbaV2", "MR.Q", "DHMBPO"
Published = tuple[tuple[int | None, int] | None, ...]
DMC: dict[str, Published] = {
    "cheetah-run": ((531, 680), (642, 802), (648, 842), (822, 890)),
    "walker-run": ((672, 750), (680, 764), (479, 671), (562, 626)),
    "quadruped-walk": ((810, 887), (804, 947), (884, 930), None),
    "acrobot-swingup": ((107, 283), (88, 240), (56, 206), (234, 348)),
    "hopper-hop": ((172, 261), (47, 141), (18, 73), (89, 159)),
    "cartpole-swingup_sparse": ((797, 839), (60, 438), (286, 715), (230, 829)),
    "finger-turn_hard": ((516, 847), (386, 640), (230, 639), (461, 832)),
}
GYMNASIUM: dict[str, Published] = {
    "HalfCheetah-v5": (None, (5887, 7328), (5422, 7872), (7356, 9878)),
    "Hopper-v5": (None, (1050, 2821), (961, 2249), (3469, 3398)),
    "Walker2d-v5": (None, (601, 3023), (686, 3127), (4263, 6457)),
    "Ant-v4": (None, (1495, 3881), (1474, 2801), (4689, 6064)),
}
# DMC tasks on which no value is chosen. They only accept or reject a whole preset.
VALIDATION: dict[str, Published] = {
    "finger-spin": ((None, 987), (None, 806), (None, 812), None),
    "quadruped-run": ((None, 804), (None, 844), (None, 867), None),
    "humanoid-stand": ((None, 446), (None, 52), (None, 97), None),
    "dog-stand": ((None, 593), (None, 869), (None, 476), None),
}


def variant_of(task: str, suffix: str = "", *overrides: str) -> Variant:
    env = [f"env.id=dm_control/{task}-v0", HELD_TWICE]
    settings = [
        *([f"env.id={task}"] if task in GYMNASIUM else env),
        f"stop={{threshold: null, max_steps: {STEPS}}}",
        f"evaluation={{every_steps: {EVERY_STEPS}, episodes: 5}}",
    ]
    return Variant(task + suffix, None, [*settings, *overrides], SEEDS)


def variants() -> Iterator[Variant]:
    return map(variant_of, DMC | GYMNASIUM | VALIDATION)


def with_more_effort() -> Iterator[Variant]:
    return (variant_of(task, ", effort 4", "effort=4") for task in DMC)


def measure(run: Path) -> Row:
    """The score is the last policy's, which the checkpoint has, and not the best one's."""
    folder = RunFolder(run)
    curve = " ".join(f"{float(row['mean']):.0f}" for row in read_rows(folder.evaluations))
    return row_of(run) | {"score": mean_on(folder.checkpoint, SCORING_SEEDS), "returns": curve}
