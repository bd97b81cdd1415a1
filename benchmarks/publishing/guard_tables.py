"""The docs' tables of the experiments in guards.py, made from benchmarks/results."""

import numpy as np
from experiments import insulin, unfamiliar
from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS
from publishing.claim_tables import runs_of
from publishing.markdown import table

from ddpg_lightning.evaluation.comparison import paired


def insulin_table() -> str:
    rows, lines = read_rows(RESULTS / "insulin.csv"), []
    rules = [risks_of(row) for row in rows if row["variant"] in insulin.RULES]
    for row in rows:
        is_agent = row["variant"] not in insulin.RULES
        gaps = [paired(risks_of(row), rule) for rule in rules]
        gaps = ["{:+.2f} [{:+.2f}, {:+.2f}]".format(gap.difference, *gap.interval) for gap in gaps]
        lines.append(
            [
                f"{row['variant']}, seed {row['seed']}" if is_agent else row["variant"],
                f"{np.mean(risks_of(row)):.2f}",
                *(gap if is_agent else "" for gap in gaps),
                f"{float(row['in_range']):.1%}",
                row["in_training"],
                f"{row['given_when_low']} of {row['low_steps']}",
                row["most_when_low"],
            ]
        )
    header = [
        "",
        "risk",
        "minus the rule's [95% interval]",
        "minus the unlimited rule's",
        "in range",
    ]
    header += ["violations in training", "in closed loop", "largest dose when low"]
    return table(header, lines)


def risks_of(row: Row) -> list[float]:
    return list(map(float, row["risks"].split()))


def shares(runs: list[Row], column: str) -> tuple[np.ndarray, np.ndarray]:
    """Each run's percentages of steps and of episodes, and those of all runs together."""
    counts = np.array([run[column].split() for run in runs], float)
    total = counts.sum(axis=0)
    return 100 * counts[:, ::2] / np.maximum(counts[:, 1::2], 1), 100 * total[::2] / total[1::2]


def unfamiliar_table() -> str:
    rows, lines = read_rows(RESULTS / "unfamiliar.csv"), []
    for task in unfamiliar.TASKS:
        runs = runs_of(rows, variant=task.variant.name)
        for condition in unfamiliar.CONDITIONS:
            steps = shares(runs, condition)[0][:, 0]
            lines.append(
                [
                    task.variant.name if condition == "usual" else "",
                    condition,
                    ", ".join(f"{share:.1f}" for share in steps),
                    ", ".join("{2}/{3}".format(*run[condition].split()) for run in runs),
                    "{:.1f}, {:.0f}".format(*shares(runs, f"{condition} ranges")[1]),
                ]
            )
    header = ["task", "episodes", "% of steps flagged, by seed", "episodes flagged, by seed"]
    return table([*header, "the ranges of all training flag: % of steps, % of episodes"], lines)
