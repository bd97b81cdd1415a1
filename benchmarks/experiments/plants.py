"""Three plants, each beside its conventional controller."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.audit.margins import ladders_for, measure_margins
from ddpg_lightning.audit.playing import AuditBudget, Case
from ddpg_lightning.envs.metrics import mean_figures, with_reductions
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.comparison import paired
from ddpg_lightning.evaluation.players import RandomPlayer
from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.evaluation.scoring import score_player

SCORING_SEEDS, MARGIN_EPISODES = range(100), 20
UNDISTURBED = "env.disturb={}"
FIXED = [UNDISTURBED, "env.randomize={}", "env.deterministic=true"]
MARGINS = {
    "delay": "delay margin, in steps",
    "high_gain": "highest gain",
    "low_gain": "lowest gain",
}


class Plant(NamedTuple):
    config: str
    metrics: list[str]
    conditions: dict[str, list[str]]
    seeds: range = range(5)
    has_margins: bool = False


PLANTS = {
    "reactor": Plant(
        "plants/reactor.yaml",
        ["movement"],
        {
            "usual feed": FIXED,
            "1.5 K colder, 4× as long": [*FIXED, "env.kwargs={feed: -1.5, stretch: 4}"],
            "1.5 K warmer, 4× as long": [*FIXED, "env.kwargs={feed: 1.5, stretch: 4}"],
        },
    ),
    "motor": Plant(
        "plants/motor.yaml", ["terminated", "movement"], {"": [UNDISTURBED]}, range(3), True
    ),
    "heat pump": Plant("heat_pump_peak.yaml", ["kilowatts", "cost"], {"": []}),
}
VARIANTS = [
    Variant(name, ROOT / "examples" / plant.config, [], plant.seeds)
    for name, plant in PLANTS.items()
]


def measure(run: Path, plant: Plant) -> Row:
    """Each figure is a list over the conditions, and the metrics lie within those."""
    figures: dict[str, list[float]] = {
        name: []
        for name in ("agent", "baseline", "low", "high", "agent_metrics", "baseline_metrics")
    }
    for overrides in plant.conditions.values():
        agent, name, *_ = open_saved(run, overrides=overrides)
        players = {"agent": agent, "baseline": baseline_player(name, agent.env)}
        scores = {
            who: score_player(each, SCORING_SEEDS, may_stop_early=True)
            for who, each in players.items()
        }
        low, high = paired(*(score.returns for score in scores.values())).interval
        figures["low"].append(low)
        figures["high"].append(high)
        for who, score in scores.items():
            figures[who].append(score.mean)
            figures[f"{who}_metrics"] += [
                mean_figures(score.metrics)[name] for name in plant.metrics
            ]
    margins = margins_of(run) if plant.has_margins else {"agent": [], "baseline": []}
    figures |= {f"{who}_margins": each for who, each in margins.items()}
    return row_of(run) | {
        name: " ".join(f"{x:.4g}" for x in each) for name, each in figures.items()
    }


def margins_of(run: Path) -> dict[str, list[float]]:
    """As `audit` finds them: the last level of each kind that a player withstands."""
    agent, name, _, bounds, _ = open_saved(run)
    players = {"agent": agent, "baseline": baseline_player(name, agent.env)}
    with contextlib.closing(Pool()) as pool:
        budget = AuditBudget(
            pool, players | {"random": RandomPlayer(agent.env)}, 10**9, lambda *_: None
        )
        ladders = ladders_for(agent, budget.play([Case("agent", 0, is_traced=True)]))
        ladders = {kind: ladders[kind] for kind in MARGINS}
        bounds = with_reductions(bounds, agent.env.metrics)
        kinds = measure_margins(budget, ladders, bounds, lambda *_: "", MARGIN_EPISODES)["kinds"]
    return {
        who: [each[who]["holds_to"] or float(kind != "delay") for kind, each in kinds.items()]
        for who in players
    }
