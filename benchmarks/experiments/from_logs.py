"""Policies from logs alone, and from `env.real`, scored on the true simulators."""

import csv
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

from experiments.logged_plants import PLANTS, noisy_reactor, write_logs
from experiments.rows import Row
from experiments.tasks import ROOT

import ddpg_lightning
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.policy.compiled import quickest_actor

RUNS, SCORING_SEEDS = ROOT / "studies" / "logs", range(50)
DITHERS = {"broad": 0.1, "narrow": 0.01, "none": 0.0}
DEAD_TIME = {"policy.stack": 4, "policy.past_actions": True, "target.n_step": 4}
CHANGES = {"cooling": 0.92}
COLUMNS = (
    *("return", "controller", "predicted", "lowest", "highest", "logged", "verdict"),
    *("worst_episode", "starts_worst", "shortfall", "seconds"),
)


def true_return(player: Any, plant: str, **changes: float) -> float:
    """Of a run folder's policy, or of a controller."""
    env = EnvConfig(named(PLANTS[plant].make), changes)
    playing = baseline_player(str(named(player)), env)
    if isinstance(playing, PolicyPlayer):
        playing.actor = quickest_actor(list(playing.policy.operations))
    return round(playing.play(SCORING_SEEDS).mean, 3)


def folder_of(variant: str, plant: str, seed: int) -> Path:
    RUNS.mkdir(parents=True, exist_ok=True)
    return RUNS / f"{variant}-{plant.replace(' ', '-')}-{seed}"


def trained(run: Path, seed: int, config: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """The run's summary, and its CPU seconds."""
    shutil.rmtree(run, ignore_errors=True)
    started = time.process_time()
    result = ddpg_lightning.train(config, {"seed": seed, "run_dir": run}, progress=False)
    return result.summary, round(time.process_time() - started)


def reference(plant: str, seed: int, variant: str = "reference", **changes: float) -> Row:
    """On the true simulator: the default learner, or that of a run from logs for twice as long."""
    run, own = folder_of(variant, plant, seed), PLANTS[plant]
    config = {"env": {"id": own.make, "names": own.observations, "kwargs": changes}}
    config |= {"policy": own.policy, "stop.max_steps": 20_000, "evaluation.every_steps": 2000}
    config |= DEAD_TIME | {"critics.embedding": 0} if plant == "heaters" else {}
    if variant != "reference":
        config |= {
            "stop.max_steps": 60_000,
            "evaluation.every_steps": 4000,
            "updates.per_episode": 0,
        }
    _, seconds = trained(run, seed, config)
    return {"return": true_return(run, plant, **changes), "seconds": seconds}


def from_logs(variant: str, plant: str, seed: int) -> Row:
    run, own = folder_of(variant, plant, seed), PLANTS[plant]
    write_logs(own, logs := run.with_suffix(".csv"), seed, DITHERS[variant])
    data = {name: getattr(own, name) for name in ("observations", "actions", "given", "reward")}
    row: Row = {"controller": true_return(own.controller, plant)}
    try:
        summary, seconds = trained(
            run, seed, {"data": data | {"files": logs}, "policy": own.policy}
        )
    except ddpg_lightning.InputError as error:
        if "the logs cannot show" not in str(error):
            raise
        return row | {"verdict": "refused"}
    model = summary["model"]
    returns = statistics.fmean(model["returns"]), min(model["returns"]), max(model["returns"])
    predicted = (round(each, 3) for each in (*returns, model["logged_return"]))
    return row | {
        "return": true_return(run, plant),
        **dict(zip(("predicted", "lowest", "highest", "logged"), predicted, strict=True)),
        "verdict": "ahead" if model["beats_logs"] else "not ahead",
        "seconds": seconds,
    }


def on_changed_reactor(seed: int) -> Row:
    """Starts from the policy and the logs of this seed's broad run, which predate the change."""
    start, own = folder_of("broad", "reactor", seed), PLANTS["reactor"]
    run = folder_of("real", "reactor", seed)
    config = {
        "env": {"id": noisy_reactor, "kwargs": CHANGES, "real": True},
        "data": {"files": start.with_suffix(".csv"), "given": own.given, "reward": own.reward},
        "env.names": own.observations,
        "env.action_names": list(own.actions),
        "init_from": start,
        "stop.max_steps": 2000,
    }
    summary, seconds = trained(run, seed, config)
    with (run / "episodes.csv").open() as file:
        played = [row for row in csv.DictReader(file) if row["length"] == "60"]
    # Each episode's seed sets its conditions, so the starting policy can meet the same ones.
    env = EnvConfig(named(noisy_reactor), CHANGES)
    usual = baseline_player(str(start), env).play([int(row["seed"]) for row in played]).returns
    shortfall = max(
        theirs - float(row["return"]) for row, theirs in zip(played, usual, strict=True)
    )
    return {
        "return": true_return(run, "reactor", **CHANGES),
        "controller": true_return(start, "reactor", **CHANGES),
        "verdict": f"policy {summary['real']['policy']}",
        "worst_episode": round(min(float(row["return"]) for row in played), 3),
        "starts_worst": round(min(usual), 3),
        "shortfall": round(shortfall, 3),
        "seconds": seconds,
    }


def measure(variant: str, plant: str, seed: int) -> Row:
    if variant in DITHERS:
        row = from_logs(variant, plant, seed)
    elif variant == "real":
        row = on_changed_reactor(seed)
    else:
        row = reference(plant, seed, variant, **(CHANGES if variant == "changed" else {}))
    return {"variant": variant, "plant": plant, "seed": seed} | dict.fromkeys(COLUMNS) | row
