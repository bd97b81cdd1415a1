"""The insulin pump: each policy's C export in closed loop, beside the basal-bolus rule."""

import ctypes
import math
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from experiments.rows import Row, append_row, read_rows
from experiments.sweeping import Variant
from experiments.tasks import RESULTS, ROOT

from ddpg_lightning.cli.main import main
from ddpg_lightning.storage.run_folder import RunFolder

CONFIG = ROOT / "examples/plants/insulin.yaml"
VARIANTS = [
    Variant("guard", CONFIG, [], range(3)),
    Variant("no guard", CONFIG, ["policy.guard=[]"], [0]),
]
DAYS = range(30)
RULES = {"basal-bolus": 12, "basal-bolus, unlimited rate": math.inf}  # units an hour at most


def measure(run: Path) -> Row:
    folder = RunFolder(run)
    summary, played = folder.read_summary(), read_rows(folder.episodes)
    violations = sum(float(row["given_when_low"]) for row in played)
    violations += sum(
        float(row["given_when_low"]) * int(row["episodes"]) for row in read_rows(folder.evaluations)
    )
    pump = compiled_pump(run)
    figures = {"seed": summary["seed"], "steps": summary["steps"], "in_training": round(violations)}
    return figures | closed_loop(lambda: pump)


def measure_rules() -> None:
    from examples.plants.insulin import BasalBolus

    results = RESULTS / "insulin.csv"
    done = [row["variant"] for row in read_rows(results)]
    for name, most in RULES.items():
        if name not in done:
            blanks = dict.fromkeys(["config", "steps", "in_training"], "")
            row = {"variant": name, "config": "", "seed": 0} | blanks
            append_row(results, row | closed_loop(partial(BasalBolus, most)))


def compiled_pump(run: Path) -> Callable:
    assert main(["export", str(run), str(run / "pump.c")]) == 0
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "pump.c", "-o", "pump.so"], cwd=run, check=True
    )
    library = ctypes.CDLL(str(run.absolute() / "pump.so"))

    def act(observation: np.ndarray) -> np.ndarray:
        action = np.zeros(1, np.float32)
        assert library.pump_act(observation.ctypes, action.ctypes) == 0
        return action

    return act


def closed_loop(new_controller: Callable[[], Callable]) -> Row:
    """`most_when_low` is the largest dose between meals, with each glucose put at 40 to 69."""
    from examples.plants.insulin import LOW, Pump

    env, risks, infos, seen = Pump(), [], [], []
    for day in DAYS:
        controller, observation, risk, is_over = new_controller(), env.reset(seed=day)[0], 0, False
        while not is_over:
            seen.append(observation)
            observation, reward, _, is_over, info = env.step(controller(observation))
            risk -= reward
            infos.append(info)
        risks.append(risk)
    rows = np.array(seen)
    low_steps, rows[:, 0] = (rows[:, 0] < LOW).sum(), np.resize(np.arange(40, LOW), len(rows))
    return {
        "risks": " ".join(f"{risk:.4f}" for risk in risks),
        "in_range": f"{np.mean([info['in_range'] for info in infos]):.4f}",
        "low_steps": low_steps,
        "given_when_low": sum(info["given_when_low"] for info in infos),
        "most_when_low": f"{max(controller(row)[0] for row in rows[rows[:, -1] == 0]):.3g}",
    }
