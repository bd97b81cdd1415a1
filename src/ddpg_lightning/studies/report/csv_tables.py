"""The results at full precision, for spreadsheets and scripts."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ddpg_lightning.studies.report.results import TaskResult, VariantResult
from ddpg_lightning.studies.report.runs import COSTS, Run
from ddpg_lightning.studies.report.statistics import sudden_drops


def variants_csv(tasks: Sequence[TaskResult]) -> str:
    return _csv(
        [
            {"task": task.name, "variant": variant.name, **_variant_figures(variant)}
            for task in tasks
            for variant in task.variants
        ]
    )


def runs_csv(tasks: Sequence[TaskResult]) -> str:
    return _csv(
        [
            {"task": task.name, "variant": variant.name, **_run_figures(run)}
            for task in tasks
            for variant in task.variants
            for run in variant.runs
        ]
    )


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
    }


def _csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(_never_a_formula, row.values()) for row in rows)
    return text.getvalue()


def _never_a_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
