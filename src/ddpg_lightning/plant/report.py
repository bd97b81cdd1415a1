"""How well a plant's model fits its logs, in words and as a picture."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_lightning.evaluation.figures import COLOURS, png_figure
from ddpg_lightning.plant.model import free_runs
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.plant.series import FOLDS
from ddpg_lightning.text import count_of, one_line, readable, table_lines

ROWS_SHOWN, MOST_PANELS = 600, 12


def report_text(report: dict[str, Any]) -> str:
    rows = [["", "model", "linear model", "no change"]]
    for name, errors in report["errors"].items():
        rows.append([one_line(name), *(readable(each, 3) for each in errors.values())])
    lines = [
        f"Fitted a model to {count_of(report['steps'], 'logged step')}. It predicts from the "
        f"last {count_of(report['history'], 'step')}.",
        f"Root mean square error on held-out stretches, predicting up to "
        f"{count_of(report['horizon'], 'step')} ahead:",
        *table_lines(rows),
    ]
    lines += ["The linear model is as good, so it joins the ensemble."] * report["has_linear"]
    lines += [
        f"It predicts {one_line(name)} with an error of {readable(each['model'], 3)}, against a "
        f"standard deviation of {readable(each['deviation'], 3)}."
        for name, each in report.get("measured", {}).items()
    ]
    return "\n".join(lines)


def draw_fit(plant: Plant, path: Path) -> None:
    """Plots each stretch, as predicted from its first row by a member fitted without it."""
    record, series = plant.record, plant.record.series
    shown = series.steps[series.steps >= series.steps[-1] - ROWS_SHOWN]
    piece = math.ceil(series.stretch / math.ceil(series.stretch / plant.report["horizon"]))
    begins = (shown % series.stretch % piece == 0) | (shown == series.first[shown])
    starts, pieces = shown[begins], np.cumsum(np.isin(np.arange(len(series.first)), shown[begins]))
    rows, exists = series.ahead(starts, piece)
    exists &= pieces[rows] == pieces[starts][:, None]
    networks = plant.model.take(range(FOLDS))
    models = {"model": networks, "linear model": networks._replace(layers=())}
    own = starts // series.stretch % FOLDS, np.arange(len(starts))
    columns = record.predicted[:MOST_PANELS]
    with png_figure(path, 11, 1.2 + 1.7 * (len(columns) + 1)) as figure:
        *panels, last = figure.subplots(len(columns) + 1, sharex=True)
        for panel, column in zip(panels, columns, strict=True):
            panel.plot(shown, record.observations[shown, column], ".", color="0.5", markersize=3)
            panel.set_title(record.names[column], loc="left", fontsize="medium")
        for model, colour, style in zip(models.values(), COLOURS.values(), "-:", strict=True):
            runs = [each[own] for each in free_runs(model, series, plant.history, starts, piece)]
            paths = min(
                runs, key=lambda run: np.square(run - series.outputs[rows + 1])[exists].sum()
            )
            paths = np.where(exists[..., None], paths * series.scale + series.centre, np.nan)
            for index, panel in enumerate(panels):
                panel.plot(rows.T + 1, paths[..., index].T, style, color=colour, linewidth=1.3)
        actions = record.logs.actions[-len(shown) :]
        last.set_prop_cycle(color=["0.2", "tab:green", "tab:purple", "tab:cyan"])
        last.plot(shown, actions, drawstyle="steps-post", linewidth=0.9)
        last.legend(last.lines, record.action_names, loc="upper right", ncols=6)
        lines = [panels[0].lines[each] for each in (0, 1, -1)]
        figure.legend(lines, ["logged", *models], loc="outside lower right", ncols=3, frameon=False)
        figure.suptitle("Free-running predictions on held-out stretches of the logs")
        figure.supxlabel("Row", fontsize="medium")
