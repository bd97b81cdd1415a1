"""A task's learning curves as a PNG."""

import io
import textwrap
import warnings

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ddpg_lightning.studies.report.results import MOST_PLOTTED, TaskResult
from ddpg_lightning.studies.report.statistics import quartile_curves

# Told apart with the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000", "#999")
_AXES = {"steps": "Environment steps", "seconds": "Seconds"}
_STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
}


def learning_curves(task: TaskResult) -> bytes | None:
    """Returns the plot as a PNG, or None if no run has been evaluated yet."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10, 4.2), dpi=130, layout="constrained")
        panels = figure.subplots(1, len(_AXES), sharey=True)
        for panel, (column, title) in zip(panels, _AXES.items(), strict=True):
            _draw_variants(panel, task, column)
            if not panel.lines:
                return None
            _draw_goals(panel, task)
            panel.set_xlabel(title)
            panel.set_xlim(left=0)
        panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        if task.baselines:
            _zoom_in(panels[0])
        panels[0].set_ylabel("Evaluation return")
        figure.suptitle(_shorten(task.name, 100))
        # Given by hand, since a legend would skip a name that begins with an underscore.
        labels = [str(line.get_label()) for line in panels[0].lines]
        columns = max(1, min(5, 110 // (max(map(len, labels)) + 8)))
        figure.legend(panels[0].lines, labels, loc="outside lower center", ncols=columns)
        png = io.BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def _draw_variants(panel: Axes, task: TaskResult, column: str) -> None:
    # By name, so that a variant has one colour on all tasks.
    plotted = sorted(task.variants[:MOST_PLOTTED], key=lambda variant: variant.name)
    for variant, colour in zip(plotted, _COLOURS, strict=False):
        evaluated = [run.evaluations for run in variant.runs if len(run.evaluations["mean"])]
        if not evaluated:
            continue
        axis, (low, median, high) = quartile_curves([(e[column], e["mean"]) for e in evaluated])
        panel.fill_between(axis, low, high, color=colour, alpha=0.18, linewidth=0)
        label = _shorten(variant.name, 100)
        panel.plot(axis, median, color=colour, label=label, marker="o", markevery=[-1], ms=4)


def _draw_goals(panel: Axes, task: TaskResult) -> None:
    plotted = task.variants[:MOST_PLOTTED]
    for baseline in task.baselines[:MOST_PLOTTED]:
        label = _shorten(f"baseline: {baseline.name}", 100)
        panel.axhline(baseline.mean_return, color="#222", linestyle=":", label=label)
    numbers = {each.threshold for each in plotted if isinstance(each.threshold, int | float)}
    for threshold in sorted(numbers):
        label = f"threshold {threshold:g}"
        panel.axhline(threshold, color="#555", linestyle="--", linewidth=1, label=label)


def _zoom_in(panel: Axes) -> None:
    """Cuts off the lowest tenth of the returns, so that a lead over a baseline shows."""
    heights = [np.asarray(line.get_ydata(), float) for line in panel.lines]
    low, high = min(np.quantile(each, 0.1) for each in heights), max(map(np.max, heights))
    if high > low:
        panel.set_ylim(low - (high - low) / 2, high + (high - low) / 4)


def _shorten(text: str, width: int) -> str:
    return textwrap.wrap(text, width - 1)[0] + "…" if len(text) > width else text
