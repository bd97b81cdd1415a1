"""The results as rows of text, for the page, the Markdown and the terminal alike."""

import math
from dataclasses import dataclass

from ddpg_lightning.studies.report.results import TaskResult, VariantResult, metric_names
from ddpg_lightning.studies.report.runs import COSTS
from ddpg_lightning.studies.report.statistics import Estimate
from ddpg_lightning.text import one_line

_FINAL = "Final return, IQM [95%]"


@dataclass(frozen=True)
class ReportTable:
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many columns, from the left, hold words and not figures."""


def conditions(task: TaskResult) -> str:
    """The budget and threshold that all variants share, as a sentence."""
    if _conditions_differ(task):
        return "The variants differ in budget or threshold."
    first = task.variants[0]
    goal = "No threshold" if first.threshold is None else f"Threshold: {_threshold(first)}"
    return f"Budget: {first.budget}. {goal}."


def variants_table(task: TaskResult) -> ReportTable:
    """Returns a row for each variant, without the columns that apply to none."""
    variants = task.variants
    columns = {"Variant": [variant.name for variant in variants]}
    if _conditions_differ(task):
        columns["Budget"] = [variant.budget for variant in variants]
        columns["Threshold"] = [_threshold(variant) for variant in variants]
    text_columns = len(columns)
    if any(variant.threshold is not None for variant in variants):
        columns["Seeds solved"] = [_solved(variant) for variant in variants]
        for unit in COSTS:
            columns[f"Median {unit}"] = [_median(variant, unit) for variant in variants]
    else:
        columns["Seeds"] = [str(len(variant.runs)) for variant in variants]
    if any(variant.unfinished for variant in variants):
        columns["Unfinished"] = [str(variant.unfinished) for variant in variants]
    columns[_FINAL] = [
        estimate_text(variant.final_return) if variant.final_return else variant.why_no_final_return
        for variant in variants
    ]
    columns["Sudden drops"] = [
        f"{variant.sudden_drops} ({variant.sudden_drops / len(variant.runs):.1f} a run)"
        for variant in variants
    ]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    for baseline in task.baselines:
        cells = {"Variant": f"baseline: {baseline.name}", _FINAL: _figure(baseline.mean_return)}
        rows.append([cells.get(title, "") for title in columns])
    names = metric_names([task])
    figures = [each.metrics for each in variants] + [each.metrics for each in task.baselines]
    for row, metrics in zip(rows, figures, strict=True):
        row += [_figure(metrics.get(name)) for name in names]
    return ReportTable([*columns, *map(one_line, names)], rows, text_columns)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,.{_decimals_for(abs(value))}f}"


def comparisons_table(task: TaskResult) -> ReportTable:
    rows = [
        [each.first, each.measure, each.second, estimate_text(each.probability, decimals=2)]
        for each in task.comparisons
    ]
    return ReportTable(["A run of", "Outcome", "Than a run of", "Probability [95%]"], rows, 3)


def estimate_text(estimate: Estimate, decimals: int | None = None) -> str:
    numbers = [estimate.value, *(estimate.interval or ())]
    if decimals is None:
        decimals = _decimals_for(max(map(abs, numbers)))
    value, *bounds = (f"{number:,.{decimals}f}" for number in numbers)
    return (
        f"{value} [{bounds[0]}, {bounds[1]}]"
        if bounds
        else f"{value} (too few seeds for an interval)"
    )


def _decimals_for(size: float) -> int:
    """Returns the number of decimals that gives four significant digits."""
    return min(max(3 - math.floor(math.log10(size)), 0), 12) if 0 < size < math.inf else 0


def _conditions_differ(task: TaskResult) -> bool:
    return len({(variant.budget, variant.threshold) for variant in task.variants}) > 1


def _threshold(variant: VariantResult) -> str:
    threshold = variant.threshold
    return f"{threshold:g}" if isinstance(threshold, int | float) else threshold or "none"


def _solved(variant: VariantResult) -> str:
    if variant.threshold is None:
        return f"n/a ({len(variant.runs)} run)"
    return f"{variant.solved} of {len(variant.runs)}"


def _median(variant: VariantResult, unit: str) -> str:
    if variant.threshold is None:
        return "n/a"
    if math.isinf(median := variant.median_cost[unit]):
        return "over budget"
    return f"{median:,.1f}" if unit == "seconds" else f"{median:,.1f}".removesuffix(".0")
