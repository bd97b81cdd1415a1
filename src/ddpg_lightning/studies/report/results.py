"""What the runs of each task and variant add up to, and which variants may be compared."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ddpg_lightning.envs.metrics import Figures, mean_figures
from ddpg_lightning.evaluation.solve_test import excluded_text
from ddpg_lightning.studies.report import statistics
from ddpg_lightning.studies.report.grouping import (
    group_by_task,
    group_by_variant,
    harmless_wrappers,
    one_run_a_seed,
    reward_wrappers,
)
from ddpg_lightning.studies.report.runs import COSTS, Run
from ddpg_lightning.studies.report.statistics import Estimate
from ddpg_lightning.studies.settings import budget_of
from ddpg_lightning.text import count_of, one_line

MOST_PLOTTED = 8
_MOST_COMPARED_IN_ALL_PAIRS = 6


@dataclass(frozen=True)
class VariantResult:
    name: str
    runs: list[Run]
    threshold: float | str | None
    """A number, or `baseline`."""
    budget: str
    solved: int
    unfinished: int
    median_cost: dict[str, float]
    """By unit, to solve the task; infinite where the median run did not."""
    final_return: Estimate | None
    why_no_final_return: str
    sudden_drops: int
    metrics: Figures
    """Means over the runs' last evaluations."""


@dataclass(frozen=True)
class BaselineResult:
    name: str
    mean_return: float
    metrics: Figures


@dataclass(frozen=True)
class VariantComparison:
    first: str
    second: str
    measure: str
    probability: Estimate


@dataclass(frozen=True)
class TaskResult:
    name: str
    variants: list[VariantResult]
    """The best first."""
    comparisons: list[VariantComparison]
    notes: list[str]
    baselines: list[BaselineResult]


def summarise(runs: Sequence[Run]) -> list[TaskResult]:
    return [_summarise_task(*task) for task in group_by_task(runs)]


def metric_names(tasks: Sequence[TaskResult]) -> list[str]:
    names = (name for task in tasks for variant in task.variants for name in variant.metrics)
    return list(dict.fromkeys(names))


def _summarise_task(name: str, runs: list[Run]) -> TaskResult:
    # A variant with no finished run has no summary to say what `auto` stands for.
    automatic = (run for run in runs if run.settings.get("stop.threshold") == "auto")
    auto = next((run.summary.get("threshold") for run in automatic if run.summary), None)
    groups = group_by_variant(runs)
    variants = sorted((summarise_variant(*group, auto) for group in groups), key=_rank)
    if len(variants) <= _MOST_COMPARED_IN_ALL_PAIRS:
        pairs = list(itertools.combinations(variants, 2))
    else:
        pairs = [(variants[0], other) for other in variants[1:]]
    comparisons = [comparison for pair in pairs if (comparison := compare(*pair))]
    notes = _notes(variants, len(runs), refused=len(pairs) - len(comparisons))
    return TaskResult(name, variants, comparisons, notes, _baselines(runs))


def _baselines(runs: list[Run]) -> list[BaselineResult]:
    played = [run.baseline for run in runs if run.baseline]
    results = []
    for name in sorted({each["name"] for each in played}):
        its = [each for each in played if each["name"] == name]
        mean_return = float(np.mean([each["return"] for each in its]))
        figures = mean_figures([each["metrics"] for each in its])
        results.append(BaselineResult(one_line(name), mean_return, figures))
    return results


def summarise_variant(name: str, runs: list[Run], auto: float | None = None) -> VariantResult:
    runs = one_run_a_seed(runs)
    summaries = [run.summary for run in runs if run.summary]
    configured = runs[0].settings.get("stop.threshold")
    threshold = auto if configured == "auto" else configured
    if summaries:
        threshold = summaries[0].get("threshold")
    budget = budget_of(runs[0].settings)
    obstacle = _why_no_final_return(runs)
    return VariantResult(
        name=name,
        runs=runs,
        threshold=threshold if threshold != "auto" else None,
        budget=" or ".join(f"{limit:,.10g} {unit}" for unit, limit in budget.items()),
        solved=sum(run.solved for run in runs),
        unfinished=len(runs) - len(summaries),
        median_cost={
            unit: float(np.median([run.cost_to_solve(unit) for run in runs])) for unit in COSTS
        },
        final_return=None if obstacle else statistics.interquartile_mean(_final_returns(runs)),
        why_no_final_return=obstacle,
        sudden_drops=sum(statistics.sudden_drops(run.evaluations["mean"]) for run in runs),
        metrics=mean_figures([run.metrics for run in runs]),
    )


def _why_no_final_return(runs: list[Run]) -> str:
    if any(run.solved for run in runs):
        return "stopped when solved"
    if not _final_returns(runs):
        return "no finished run"
    return "different budgets ran out" if len(_stop_reasons(runs)) > 1 else ""


def _stop_reasons(runs: list[Run]) -> set[str]:
    return {str(run.summary.get("stop_reason")) for run in runs if run.summary}


def _final_returns(runs: list[Run]) -> list[float]:
    return [run.final_return for run in runs if run.final_return is not None]


def _rank(variant: VariantResult) -> tuple[float, ...]:
    final_return = variant.final_return.value if variant.final_return else -math.inf
    breaking = sum(run.breaks_bounds for run in variant.runs) / len(variant.runs)
    return (
        -variant.solved / len(variant.runs),
        variant.median_cost["steps"],
        breaking,
        -final_return,
    )


def compare(first: VariantResult, second: VariantResult) -> VariantComparison | None:
    both = first.runs + second.runs
    harmless = harmless_wrappers(both)
    ours, theirs = (reward_wrappers(run, harmless) for run in (both[0], both[-1]))
    if first.budget != second.budget or ours != theirs:
        return None
    if first.final_return and second.final_return and len(_stop_reasons(both)) == 1:
        measure, score = "ends with a higher return", _final_return_or_worst
    elif first.threshold is not None and _goal(first) == _goal(second):
        measure, score = "solves in fewer steps", lambda run: -run.cost_to_solve("steps")
    else:
        return None
    scores = ([score(run) for run in variant.runs] for variant in (first, second))
    probability = statistics.probability_of_beating(*scores)
    return VariantComparison(first.name, second.name, measure, probability)


def _goal(variant: VariantResult) -> tuple[float | str | None, str | None]:
    is_baseline = variant.threshold == "baseline"
    return variant.threshold, variant.runs[0].settings["baseline"] if is_baseline else None


def _final_return_or_worst(run: Run) -> float:
    return -math.inf if run.final_return is None or run.breaks_bounds else run.final_return


def _notes(variants: list[VariantResult], runs_found: int, refused: int) -> list[str]:
    unfinished = sum(variant.unfinished for variant in variants)
    repeats = runs_found - sum(len(variant.runs) for variant in variants)
    fewest = statistics.FEWEST_SEEDS_FOR_INTERVAL
    summaries = [run.summary for variant in variants for run in variant.runs if run.summary]
    cut_short = sum(bool(each.get("cut_short")) for each in summaries)
    failed = sum((each.get("failed_episodes") or {}).get("evaluation", 0) for each in summaries)
    breaking = sum(run.breaks_bounds for variant in variants for run in variant.runs)
    notes = {
        f"{count_of(breaking, 'run')} ended outside the bounds of require. Each loses to every run "
        "that kept them.": breaking,
        f"In {count_of(cut_short, 'run')} the scores are of episodes that did not end, and were "
        "cut short.": cut_short,
        f"Scores leave out {count_of(failed, 'episode')} in which the simulator failed.": failed,
        f"{count_of(unfinished, 'run')} failed or did not finish. Each counts as unsolved, "
        "loses to every finished run, and has no final return.": unfinished,
        f"Left out: {count_of(repeats, 'run')} with the same config and seed as another.": repeats,
        f"Too few seeds for an interval: it takes {fewest} finished runs of a variant.": any(
            len(variant.runs) - variant.unfinished < fewest for variant in variants
        ),
        "Runs that stop when solved end at different times, so their final returns are not "
        "compared. To compare them, sweep with stop.threshold=null.": any(
            variant.solved for variant in variants
        ),
        f"Not compared: {count_of(refused, 'pair')} of variants that did not run to the same "
        "budget or threshold.": refused,
        "With this many variants, only the first is compared with each other one. It was picked "
        "on these same runs, so its lead is overstated.": len(variants)
        > _MOST_COMPARED_IN_ALL_PAIRS,
        f"The curves show the first {MOST_PLOTTED} variants.": len(variants) > MOST_PLOTTED,
    }
    solved = [each for each in summaries if each["solved"]]
    excluded = [excluded_text(solved)] if solved else []
    applying = (note for note, applies in notes.items() if applies)
    return [*excluded, *_missing_notes(variants), *applying]


def _missing_notes(variants: list[VariantResult]) -> list[str]:
    counts: dict[str, Counter[str]] = {}
    for variant in variants:
        for run in variant.runs:
            counts.setdefault(variant.name, Counter()).update(run.missing_metrics)
            theirs = (run.baseline or {}).get("missing_metrics")
            counts.setdefault("the baseline", Counter()).update(theirs)
    return [
        f"{one_line(name)} had no value in {count_of(count, 'episode')} of the last evaluations "
        f"of {who}, so its mean may mislead."
        for who, each in counts.items()
        for name, count in each.items()
    ]
