"""One number for a run, with no unit, so that tasks of any scale can be averaged."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.envs.metrics import mean_of_given
from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.report.runs import Run
from ddpg_lightning.studies.settings import budget_of
from ddpg_lightning.studies.variants import Variant


@dataclass(frozen=True)
class TuningMetric:
    """A metric to tune for, in place of the return."""

    metric: str
    sign: int
    """1 to maximise it, −1 to minimise it."""

    def value(self, run: Run) -> float | None:
        """Returns the signed metric, or None if any episode lacks it, as the worst ones may."""
        value = None if self.metric in run.missing_metrics else run.metrics.get(self.metric)
        return None if value is None else self.sign * value

    def rank(self, run: Run) -> float:
        """Returns a run's objective, or −∞ if it misses its threshold or breaks a bound."""
        value = self.value(run)
        return -math.inf if value is None or misses_threshold(run) or run.breaks_bounds else value


def objective_of(less: str | None, more: str | None, tasks: list[Variant]) -> TuningMetric | None:
    if (metric := more if less is None else less) is None:
        return None
    for task in tasks:
        if metric not in (metrics := task.config["env"]["metrics"]):
            hint = f"It has {', '.join(metrics)}." if metrics else f"Add env.metrics.{metric}=sum."
            raise InputError(f"'{metric}' is not in the env.metrics of {task.task}. {hint}")
    return TuningMetric(metric, 1 if less is None else -1)


def misses_threshold(run: Run) -> bool:
    return not run.solved and (run.summary or {}).get("threshold") is not None


@dataclass(frozen=True)
class Reference:
    """How the starting config did on a task."""

    final_return: float
    span: float
    """From its worst evaluation to its best."""
    objective: TuningMetric | None = None
    metric_value: float = 0.0

    @classmethod
    def of(cls, runs: Sequence[Run], objective: TuningMetric | None = None) -> "Reference":
        finals = [run.final_return or 0.0 for run in runs]
        means = [*finals, *(float(mean) for run in runs for mean in run.evaluations["mean"])]
        value = (objective and mean_of_given(map(objective.value, runs))) or 0.0
        return cls(statistics.fmean(finals), max(means) - min(means) or 1.0, objective, value)


def score(run: Run, reference: Reference) -> float:
    """Scores a run; higher is better. Keeping the bounds comes first, and then solving."""
    points = score_without_bounds(run, reference)
    if not (run.summary or {}).get("require"):
        return points
    return points / (1 + abs(points)) - 2 * run.breaks_bounds


def score_without_bounds(run: Run, reference: Reference) -> float:
    if reference.objective is None:
        return score_by_return(run, reference)
    if misses_threshold(run):
        return score_by_return(run, reference) - 1
    if (value := reference.objective.value(run)) is None:
        return -1.0
    gain = value - reference.metric_value
    return gain / (abs(gain) + (abs(reference.metric_value) or 1.0))


def score_by_return(run: Run, reference: Reference) -> float:
    summary = run.summary or {}
    if (final_return := run.final_return) is None:
        return -1.0
    if (goal := summary.get("threshold")) is None:
        return (final_return - reference.final_return) / reference.span
    if not run.solved:
        threshold = summary["baseline"]["return"] if goal == "baseline" else goal
        shortfall = max(threshold - final_return, 0)
        return -shortfall / (shortfall + reference.span)
    used = {**summary, "minutes": summary["seconds"] / 60}
    share = max(used[unit] / limit for unit, limit in budget_of(run.settings).items())
    return math.log2(1 + 1 / max(share, 1e-9))
