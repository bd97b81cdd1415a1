"""The docs' tables of action_spaces.py and hidden_state.py, made from benchmarks/results."""

from experiments import choices, no_velocities
from experiments.rows import read_rows
from experiments.tasks import RESULTS
from publishing.markdown import table


def by_seed(experiment: str, variant: str) -> list[str]:
    """The training steps of each seed, and its mean return."""
    rows = read_rows(RESULTS / f"{experiment}.csv")
    runs = sorted((row for row in rows if row["variant"] == variant), key=lambda row: row["seed"])
    steps = " / ".join(f"{int(run['steps']):,}" for run in runs)
    return [steps, " / ".join(run["further_mean"] for run in runs)]


def choices_table() -> str:
    lines = [[name, *by_seed("choices", name), best] for name, best in choices.best_means().items()]
    return table(["task", "training steps", "mean return", "best possible"], lines)


def no_velocities_table() -> str:
    lines = [
        [name, *by_seed("no_velocities", name), f"{task.reference_steps:,}", f"{task.reference:g}"]
        for name, task in no_velocities.TASKS.items()
    ]
    header = ["task", "training steps", "mean return", "recurrent PPO's steps", "its return"]
    return table(header, lines)
