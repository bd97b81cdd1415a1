"""One number for a run, with no unit, so that tasks of any scale can be averaged."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.studies.report.runs import Run
from ddpg_lightning.studies.settings import budget_of


@dataclass(frozen=True)
class Yardstick:
    """How the starting config did on a task."""

    final_return: float
    span: float
    """From its worst evaluation to its best."""

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Yardstick":
        finals = [run.final_return or 0.0 for run in runs]
        means = [*finals, *(float(mean) for run in runs for mean in run.evaluations["mean"])]
        return cls(statistics.fmean(finals), max(means) - min(means) or 1.0)


def score(run: Run, yardstick: Yardstick) -> float:
    """Higher is better. With a threshold, every solved run beats every unsolved one."""
    summary = run.summary or {}
    final_return = run.final_return
    if final_return is None:
        return -1.0
    if summary.get("threshold") is None:
        return (final_return - yardstick.final_return) / yardstick.span
    if not run.solved:
        shortfall = max(summary["threshold"] - final_return, 0)
        return -shortfall / (shortfall + yardstick.span)
    used = {**summary, "minutes": summary["seconds"] / 60}
    share = max(used[unit] / limit for unit, limit in budget_of(run.settings).items())
    return math.log2(1 + 1 / max(share, 1e-9))
