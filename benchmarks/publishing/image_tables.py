"""The docs' table of images.py, made from benchmarks/results."""

import itertools

from experiments.rows import read_rows
from experiments.tasks import RESULTS
from publishing.markdown import table

TASKS = {"Pendulum": "Pendulum-v1", "CarRacing": "CarRacing-v3"}
AGENTS = {"robust": "`robust`", "sb3": "Stable-Baselines3's SAC"}


def images_table() -> str:
    file, lines = RESULTS / "images.csv", []
    rows = sorted(read_rows(file) if file.exists() else [], key=lambda row: int(row["seed"]))
    for task, agent in itertools.product(TASKS, AGENTS):
        runs = [row for row in rows if (row["task"], row["agent"]) == (task, agent)]
        steps = " / ".join(f"{int(run['steps']):,}" for run in runs)
        minutes = " / ".join(f"{float(run['cpu_seconds']) / 60:.1f}" for run in runs)
        means = " / ".join(run["mean"] for run in runs)
        lines.append([TASKS[task], AGENTS[agent], steps, minutes, means or "not measured"])
    return table(["task", "agent", "training steps", "CPU minutes", "mean return"], lines)
