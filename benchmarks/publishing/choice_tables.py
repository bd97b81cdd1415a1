"""The docs' table of action_spaces.py, made from benchmarks/results."""

from experiments import choices
from experiments.rows import read_rows
from experiments.tasks import RESULTS
from publishing.markdown import table


def choices_table() -> str:
    rows, lines = read_rows(RESULTS / "choices.csv"), []
    for name, best in choices.BEST.items():
        runs = sorted((row for row in rows if row["variant"] == name), key=lambda row: row["seed"])
        steps = " / ".join(f"{int(run['steps']):,}" for run in runs)
        means = " / ".join(run["further_mean"] for run in runs)
        lines += [[name, steps, means, best]] if runs else []
    return table(["task", "training steps", "mean return", "best possible"], lines)
