"""The tutorial's figures. Run it from the repository's root.

python benchmarks/tutorial.py          trains five seeds, and compares each with the thermostat
python benchmarks/tutorial.py tune     searches for the thermostat's values
"""

import statistics
import sys
from pathlib import Path

from experiments.rows import Row, row_of
from experiments.sweeping import Variant, complete
from experiments.tasks import ROOT
from publishing.pages import rewrite_pages
from scipy.optimize import differential_evolution

from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.comparison import paired
from ddpg_lightning.evaluation.saved import open_saved

SEEDS, PUMP = range(5), ROOT / "examples/heat_pump.yaml"
VARIANTS = [
    Variant("robust", PUMP, [], SEEDS),
    Variant("residual", PUMP.with_stem("heat_pump_residual"), [], SEEDS),
]
TEST_DAYS, TUNING_DAYS = range(100), range(1000, 1020)
# Setpoint, proportional gain, integral gain and heating curve.
THERMOSTAT_BOUNDS = [(19, 23), (0, 10_000), (0, 4000), (0, 150)]


def measure(run: Path) -> Row:
    agent, name, *_ = open_saved(run)
    ours, theirs = agent.play(TEST_DAYS), baseline_player(name, agent.env).play(TEST_DAYS)
    lead = paired(ours.returns, theirs.returns)
    figures = {
        "agent": statistics.fmean(ours.returns),
        "thermostat": statistics.fmean(theirs.returns),
        "lead": lead.difference,
        "low": lead.interval[0],
        "high": lead.interval[1],
    }
    return row_of(run) | {name: round(x, 3) for name, x in figures.items()} | {"won": lead.won}


def tune_thermostat() -> None:
    sys.path.insert(0, str(ROOT))
    from examples.heat_pump import HeatPump
    from examples.thermostat import Thermostat

    def loss(values) -> float:
        env, total = HeatPump(), 0.0
        for seed in TUNING_DAYS:
            (observation, _), thermostat, is_over = env.reset(seed=seed), Thermostat(*values), False
            while not is_over:
                observation, reward, _, is_over, _ = env.step(thermostat(observation))
                total -= reward
        return total / len(TUNING_DAYS)

    best = differential_evolution(loss, THERMOSTAT_BOUNDS, popsize=10, tol=1e-4, rng=0)
    print(f"Thermostat({', '.join(f'{value:.4g}' for value in best.x)}) returns {-best.fun:.4f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["tune"]:
        tune_thermostat()
    else:
        complete("tutorial", VARIANTS, measure)
        rewrite_pages()
