"""Runs that start from goals or a controller."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, read_rows, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning import load_policy
from ddpg_lightning.envs.metrics import mean_figures
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.comparison import paired
from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.storage.run_folder import RunFolder

SEEDS, SCORING_SEEDS = range(3), range(100)
PILOT, PI = "examples.pilot:pilot", "examples.plants.motor:PI"
Figures = dict[str, str]


def last_policy(run: Path):
    player = open_saved(run).player
    player.policy = load_policy(RunFolder(run).checkpoint)
    player.actor = quickest_actor(list(player.policy.operations))
    return player


def success(run: Path) -> Figures:
    score, evaluations = last_policy(run).play(SCORING_SEEDS), read_rows(RunFolder(run).evaluations)
    good = (f"{int(row['steps']):,}" for row in evaluations if float(row["is_success"]) >= 0.8)
    return {
        "steps to 80%": next(good, "not reached"),
        "success": f"{mean_figures(score.metrics)['is_success']:.0%}",
        "return": f"{score.mean:.1f}",
        "minutes": f"{row_of(run)['seconds'] / 60:.1f}",
    }


def steps_to_solve(run: Path) -> Figures:
    row = row_of(run)
    return {"steps to solve": f"{row['steps']:,}" if row["solved"] else "unsolved"}


def against_controller(run: Path, controller: str, seeds: range) -> Figures:
    folder, player = RunFolder(run), last_policy(run)
    theirs = baseline_player(controller, player.env).play(seeds)
    lead = paired(player.play(seeds).returns, theirs.returns)
    evaluations = read_rows(folder.evaluations)
    lowest = min(evaluations, key=lambda row: float(row["mean"]))
    figures = {
        f"lead over its {theirs.mean:.4g} [95%]": "{:+.3g} [{:+.2g}, {:+.2g}]".format(
            lead.difference, *lead.interval
        ),
        "lowest evaluation (the controller's)": "{:.3g} ({:.3g})".format(
            *(float(lowest[name]) for name in ("mean", "baseline"))
        ),
    }
    if "terminated" in (episodes := read_rows(folder.episodes))[0]:
        figures["trips in training"] = f"{sum(float(row['terminated']) for row in episodes):.0f}"
    return figures


class Start(NamedTuple):
    config: str | None
    overrides: list[str]
    figures: Callable[[Path], Figures]


MOTOR = [
    "env.id=examples.plants.motor:Motor",
    "env.max_episode_steps=500",
    "env.metrics.terminated=built-in",
    f"baseline={PI}",
    "stop.max_steps=20_000",
    "evaluation.every_steps=4000",
]
ON_THE_MOTOR = partial(against_controller, controller=PI, seeds=range(50))
PUSH, SHORTER = "env.id=gymnasium_robotics:FetchPush-v4", "stop.max_steps=70_000"
STARTS = {
    "FetchReach, 10,000 steps": Start(
        None, ["env.id=gymnasium_robotics:FetchReach-v4", "stop.max_steps=10_000"], success
    ),
    "FetchPush, 150,000 steps": Start(None, [PUSH, "stop.max_steps=150_000"], success),
    "FetchPush without rule 4, 70,000 steps": Start(None, [PUSH, SHORTER, "gamma=0.99"], success),
    "FetchPush without rule 5, 70,000 steps": Start(
        None, [PUSH, SHORTER, "noise.uniform_share=0", "actor.saturation_penalty=0"], success
    ),
    "parking, 30,000 steps": Start(
        None, ["env.id=highway_env:parking-v0", "stop.max_steps=30_000"], success
    ),
    "lander from the pilot": Start("lunar", [f"imitate={PILOT}"], steps_to_solve),
    "lander from the pilot, 100,000 steps": Start(
        None,
        [
            "env.id=LunarLanderContinuous-v3",
            f"imitate={PILOT}",
            f"baseline={PILOT}",
            "stop={threshold: null, max_steps: 100_000}",
            "evaluation.every_steps=5000",
        ],
        partial(against_controller, controller=PILOT, seeds=range(500)),
    ),
    "motor from its PI": Start(
        None, [*MOTOR, f"imitate={PI}", "policy.track=[[0, 2], [1, 3]]"], ON_THE_MOTOR
    ),
    "motor under Residual": Start(
        None,
        [*MOTOR, f"env.wrappers={{name: Residual, args: {{controller: '{PI}'}}}}"],
        ON_THE_MOTOR,
    ),
}


def variant_of(name: str) -> Variant:
    config, overrides, _ = STARTS[name]
    return Variant(name, ROOT / f"configs/{config}.yaml" if config else None, overrides, SEEDS)


def measure(run: Path, name: str) -> Row:
    return row_of(run) | {"figures": json.dumps(STARTS[name].figures(run))}
