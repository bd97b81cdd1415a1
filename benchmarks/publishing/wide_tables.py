"""The docs' tables of the public tasks, made from benchmarks/results/wide.csv."""

import statistics
from collections.abc import Sequence

from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS
from experiments.wide_tasks import DMC, GYMNASIUM, METHODS, VALIDATION, Published
from publishing.claim_tables import runs_of, whole
from publishing.markdown import table

HEADER = ["task", "by seed", "mean", "minutes", *METHODS]


def runs_on(task: str) -> list[Row]:
    return runs_of(read_rows(RESULTS / "wide.csv"), variant=task)


def by_seed(runs: Sequence[Row]) -> str:
    return " / ".join(whole(float(run["score"])) for run in runs) or "not run"


def mean_of(runs: Sequence[Row], column: str = "score") -> float | None:
    return statistics.fmean(float(run[column]) for run in runs) if runs else None


def line_of(task: str, published: Published) -> list[str]:
    seconds = mean_of(runs := runs_on(task), "seconds")
    ours = by_seed(runs), whole(mean_of(runs)), whole(seconds and seconds / 60)
    return [task, *ours, *(whole(each and each[1]) for each in published)]


def dmc_means() -> list[str]:
    """A method that lacks a task has no mean."""
    theirs = ([each and each[1] for each in method] for method in zip(*DMC.values(), strict=True))
    ours, *others = (
        "" if None in scores else whole(statistics.fmean(scores))
        for scores in ([mean_of(runs_on(task)) for task in DMC], *theirs)
    )
    return ["**DMC, mean**", "", ours and f"**{ours}**", "", *others]


def wide_table() -> str:
    dmc, gymnasium = ([line_of(*each) for each in tasks.items()] for tasks in (DMC, GYMNASIUM))
    return table(HEADER, [*dmc, dmc_means(), *gymnasium])


def validation_table() -> str:
    return table(HEADER[:-1], [line_of(*each)[:-1] for each in VALIDATION.items()])


def effort_table() -> str:
    """Both columns hold the same seeds: those that have been run at the greater effort."""
    lines = []
    for task in DMC:
        if seconds := mean_of(more := runs_on(f"{task}, effort 4"), "seconds"):
            usual = [run for each in more for run in runs_of(runs_on(task), seed=each["seed"])]
            lines.append([task, by_seed(usual), by_seed(more), whole(seconds / 60)])
    return table(["task", "`effort=1`", "`effort=4`", "minutes at 4"], lines)
