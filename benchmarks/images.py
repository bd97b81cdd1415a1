"""The table of docs/images.md. Run it from the repository's root, on one thread.

OMP_NUM_THREADS=1 PYTHONPATH=. python benchmarks/images.py Pendulum|CarRacing|sb3

It makes the rows that are missing, and carries on an interrupted run. sb3 gives
Stable-Baselines3's SAC as much CPU time as our longest run on Pendulum had.
"""

import sys

from experiments import pixels
from experiments.rows import append_row, read_rows
from experiments.tasks import RESULTS, ROOT
from publishing.pages import rewrite_pages

FILE = RESULTS / "images.csv"


def seconds_by_seed(task: str, agent: str) -> dict[int, float]:
    rows = read_rows(FILE) if FILE.exists() else []
    own = (row for row in rows if (row["task"], row["agent"]) == (task, agent))
    return {int(row["seed"]): float(row["cpu_seconds"]) for row in own}


if __name__ == "__main__":
    if (asked := " ".join(sys.argv[1:])) not in (*pixels.TASKS, "sb3"):
        sys.exit(__doc__)
    task = pixels.TASKS[name := "Pendulum" if asked == "sb3" else asked]
    (folder := ROOT / "studies/images").mkdir(parents=True, exist_ok=True)
    for seed in sorted(task.seeds - seconds_by_seed(name, "robust").keys()):
        figures = pixels.ours(task, seed, folder / f"{name}-{seed}")
        append_row(FILE, {"task": name, "agent": "robust", "seed": seed} | figures)
    if asked == "sb3" and not seconds_by_seed(name, "sb3"):
        figures = pixels.peer(task, 0, max(seconds_by_seed(name, "robust").values()))
        append_row(FILE, {"task": name, "agent": "sb3", "seed": 0} | figures)
    rewrite_pages()
