"""The docs' tables of the suite, its policies and the tutorial, made from benchmarks/results."""

import math
import statistics
from collections.abc import Iterable, Sequence

from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS, TASKS
from publishing.markdown import table


def is_solved(row: Row) -> bool:
    return bool(row["solved"] == "True")


def to_solve(rows: Iterable[Row], column: str) -> list[float]:
    """An unsolved run counts as over budget, and is never dropped."""
    return [float(row[column]) if is_solved(row) else math.inf for row in rows]


def median(rows: Iterable[Row], column: str, form: str = "g") -> str:
    middle = statistics.median(to_solve(rows, column))
    return "over budget" if math.isinf(middle) else format(middle, form)


def by_task(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return {env: [row for row in rows if row["env"] == env] for env in TASKS}


def suite_table() -> str:
    header = ["task", "seeds solved", "median episodes", "median seconds", "the article's episodes"]
    lines = [
        [
            env,
            f"{sum(map(is_solved, runs))} of {len(runs)}",
            median(runs, "episodes"),
            median(runs, "seconds", ".0f"),
            str(TASKS[env].article_episodes or ""),
        ]
        for env, runs in by_task(read_rows(RESULTS / "suite.csv")).items()
    ]
    return table(header, lines)


def seeds_table() -> str:
    header = ["task", "episodes, seeds 0 to 9", "median steps"]
    header += ["on 500 further seeds: mean, lowest"]
    lines = []
    for env, runs in by_task(read_rows(RESULTS / "suite.csv")).items():
        further = [float(run["further_mean"]) for run in runs if run["further_mean"]]
        episodes = " ".join(run["episodes"] if is_solved(run) else "**unsolved**" for run in runs)
        is_checked = len(further) == len(runs)
        checked = (
            f"{statistics.fmean(further):.1f}, {min(further):.1f}" if is_checked else "not run"
        )
        lines.append([env, episodes, median(runs, "steps", ",.0f"), checked])
    return table(header, lines)


def policies_table() -> str:
    lines = [
        [
            f"`{row['config']}.safetensors`",
            row["mean"],
            f"`python train.py --config configs/{row['config']}.yaml seed={row['seed']}`",
        ]
        for row in read_rows(RESULTS / "policies.csv")
    ]
    return table(["file", "score", "made by"], lines)


def tutorial_table() -> str:
    rows = sorted(
        read_rows(RESULTS / "tutorial.csv"),
        key=lambda row: (row["config"], row["variant"], row["seed"]),
    )
    lines = [
        [
            *(f"`{row['config']}.yaml`", row["seed"], row["episodes"]),
            "{:+.2f} [{:+.2f}, {:+.2f}]".format(*(float(row[x]) for x in ("lead", "low", "high"))),
            row["won"],
        ]
        for row in rows
    ]
    return table(["config", "seed", "episodes", "lead [95%]", "days won of 100"], lines)
