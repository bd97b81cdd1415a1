"""One number for a run, with no unit, so that tasks of any scale can be averaged."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.envs.metrics import mean_of_given
from ddpg_lightning.studies.report.runs import Run
from ddpg_lightning.studies.settings import budget_of


@dataclass(frozen=True)
class Aim:
    """A metric to tune for, in place of the return."""

    metric: str
    sign: int
    """1 to maximise it, −1 to minimise it."""

    def value(self, run: Run) -> float | None:
        value = run.metrics.get(self.metric)
        return None if value is None else self.sign * value

    def rank(self, run: Run) -> float:
        """A run that misses its threshold loses: a cold house is cheap to heat."""
        value = self.value(run)
        return -math.inf if value is None or misses_threshold(run) else value


def misses_threshold(run: Run) -> bool:
    return not run.solved and (run.summary or {}).get("threshold") is not None


@dataclass(frozen=True)
class Yardstick:
    """How the starting config did on a task."""

    final_return: float
    span: float
    """From its worst evaluation to its best."""
    aim: Aim | None = None
    aimed_value: float = 0.0

    @classmethod
    def of(cls, runs: Sequence[Run], aim: Aim | None = None) -> "Yardstick":
        finals = [run.final_return or 0.0 for run in runs]
        means = [*finals, *(float(mean) for run in runs for mean in run.evaluations["mean"])]
        aimed = mean_of_given(map(aim.value, runs)) if aim else None
        return cls(statistics.fmean(finals), max(means) - min(means) or 1.0, aim, aimed or 0.0)


def score(run: Run, yardstick: Yardstick) -> float:
    """Higher is better. With a threshold, every solved run beats every unsolved one."""
    if yardstick.aim is None:
        return score_by_return(run, yardstick)
    if misses_threshold(run):
        return score_by_return(run, yardstick) - 1
    if (value := yardstick.aim.value(run)) is None:
        return -1.0
    gain = value - yardstick.aimed_value
    return gain / (abs(gain) + (abs(yardstick.aimed_value) or 1.0))


def score_by_return(run: Run, yardstick: Yardstick) -> float:
    summary = run.summary or {}
    final_return = run.final_return
    if final_return is None:
        return -1.0
    if summary.get("threshold") is None:
        return (final_return - yardstick.final_return) / yardstick.span
    if not run.solved:
        goal = summary["threshold"]
        shortfall = max(
            (summary["baseline"]["return"] if goal == "baseline" else goal) - final_return, 0
        )
        return -shortfall / (shortfall + yardstick.span)
    used = {**summary, "minutes": summary["seconds"] / 60}
    share = max(used[unit] / limit for unit, limit in budget_of(run.settings).items())
    return math.log2(1 + 1 / max(share, 1e-9))
