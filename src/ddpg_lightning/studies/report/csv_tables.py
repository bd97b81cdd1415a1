"""The results at full precision, for spreadsheets and scripts."""

from collections.abc import Sequence
from typing import Any

from ddpg_lightning.envs.metrics import Figures, mean_of_given
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.studies.report.results import TaskResult, VariantResult, metric_names
from ddpg_lightning.studies.report.runs import COSTS, Run
from ddpg_lightning.studies.report.statistics import sudden_drops
from ddpg_lightning.text import distinct_names


def variants_csv(tasks: Sequence[TaskResult]) -> str:
    rows = [
        ({"task": task.name, "variant": each.name, **_variant_figures(each)}, each.metrics)
        for task in tasks
        for each in task.variants
    ]
    return _csv(rows, metric_names(tasks))


def runs_csv(tasks: Sequence[TaskResult]) -> str:
    rows = [
        ({"task": task.name, "variant": variant.name, **_run_figures(run)}, run.metrics)
        for task in tasks
        for variant in task.variants
        for run in variant.runs
    ]
    return _csv(rows, metric_names(tasks))


def _variant_figures(variant: VariantResult) -> dict[str, Any]:
    has_threshold = variant.threshold is not None
    estimate = variant.final_return
    low, high = (estimate and estimate.interval) or (None, None)
    return {
        "budget": variant.budget,
        "threshold": variant.threshold,
        "seeds": len(variant.runs),
        "solved": variant.solved if has_threshold else None,
        "unfinished": variant.unfinished,
        **{f"median_{u}": variant.median_cost[u] if has_threshold else None for u in COSTS},
        "final_return_iqm": estimate and estimate.value,
        "final_return_low": low,
        "final_return_high": high,
        "sudden_drops": variant.sudden_drops,
        "baseline_return": mean_of_given(map(_baseline_return, variant.runs)),
    }


def _run_figures(run: Run) -> dict[str, Any]:
    summary = run.summary or {}
    return {
        "seed": run.seed,
        "finished": int(run.summary is not None),
        "solved": int(run.solved),
        **{unit: summary.get(unit) for unit in COSTS},
        "final_return": run.final_return,
        "sudden_drops": sudden_drops(run.evaluations["mean"]),
        "baseline_return": _baseline_return(run),
    }


def _baseline_return(run: Run) -> float | None:
    return run.baseline["return"] if run.baseline else None


def _csv(rows: list[tuple[dict[str, Any], Figures]], metrics: list[str]) -> str:
    columns = list(rows[0][0])
    body = ([*row.values(), *map(figures.get, metrics)] for row, figures in rows)
    return csv_text([[*columns, *distinct_names(metrics, columns)], *body])
