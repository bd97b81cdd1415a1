"""Three plants, each beside its conventional controller."""

from pathlib import Path
from typing import NamedTuple

from experiments.rows import Row, row_of
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.envs.metrics import mean_figures
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.comparison import paired
from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.evaluation.scoring import score_player

SEEDS, SCORING_SEEDS = range(5), range(100)
UNDRAWN = "env.randomize={}"


class Plant(NamedTuple):
    config: str
    metrics: list[str]
    conditions: dict[str, list[str]]


PLANTS = {
    "reactor": Plant(
        "plants/reactor.yaml",
        ["movement"],
        {
            "usual feed": [UNDRAWN],
            "1.5 K colder, 4× as long": [UNDRAWN, "env.kwargs={feed: -1.5, stretch: 4}"],
            "1.5 K warmer, 4× as long": [UNDRAWN, "env.kwargs={feed: 1.5, stretch: 4}"],
        },
    ),
    "motor": Plant("plants/motor.yaml", ["terminated", "movement"], {"": []}),
    "heat pump": Plant("heat_pump_peak.yaml", ["kilowatts", "cost"], {"": []}),
}
VARIANTS = [
    Variant(name, ROOT / "examples" / plant.config, [], SEEDS) for name, plant in PLANTS.items()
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
    return row_of(run) | {
        name: " ".join(f"{x:.4g}" for x in each) for name, each in figures.items()
    }
