"""An audit's pictures, as SVG."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ddpg_lightning.audit.wording import KINDS, level_text
from ddpg_lightning.evaluation.figures import COLOURS
from ddpg_lightning.text import one_line

RED, GREEN, GREY = "#b42318", "#009e73", "#8c959f"
STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.4,
    "svg.hashsalt": "",
}


@contextlib.contextmanager
def panels_in(
    svg: io.BytesIO, count: int, columns: int, height: float, **shared: Any
) -> Iterator[list[Axes]]:
    """Gives panels to draw on, and then writes the figure."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        rows = math.ceil(count / columns)
        figure = Figure(figsize=(10, 0.3 + height * rows), layout="constrained")
        panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
        for panel in panels[count:]:
            panel.remove()
        for panel in panels[:count]:
            panel.locator_params(nbins=4)
        yield panels[:count]
        figure.savefig(svg, format="svg", metadata={"Date": None})


def columns_for(count: int) -> int:
    """Returns the number of columns that leaves the fewest panels empty."""
    return 4 if count in (4, 7, 8) or count > 9 else 2 + (count > 2)


def short(name: str, width: int = 32) -> str:
    name = one_line(name)
    return textwrap.wrap(name, width - 1)[0] + "…" if len(name) > width else name


def margins_plot(margins: dict[str, Any]) -> bytes:
    """The return at each level. A cross marks a level at which a player fails."""
    kinds = {kind: each["levels"] for kind, each in margins["kinds"].items() if each["levels"]}
    with panels_in(svg := io.BytesIO(), len(kinds), max(len(kinds), 2), 2.2) as panels:
        for panel, (kind, levels) in zip(panels, kinds.items(), strict=True):
            for who in reversed([who for who in COLOURS if who in levels[0]]):
                figures = [each[who] for each in (margins["undisturbed"], *levels)]
                returns = np.array([each["return"] for each in figures], float)
                panel.plot(returns, "o-", color=COLOURS[who], markersize=4)
                fails = [index for index, each in enumerate(figures) if each.get("fails_by")]
                panel.plot(fails, returns[fails], "X", color=COLOURS[who], markersize=9, mec="w")
            ticks = [level_text(kind, each["level"]).split()[0] for each in levels]
            panel.set_xticks(range(len(levels) + 1), ["none", *ticks], fontsize=8)
            panel.set_title(KINDS[kind] + ", in steps" * (kind == "delay"))
            panel.grid(alpha=0.25)
        panels[0].set_ylabel("mean return")
    return svg.getvalue()


def trace_plot(episode: dict[str, Any], wanted: dict[str, str], bounds: list[dict]) -> bytes:
    traces, ours = episode["traces"], episode["traces"]["agent"]
    metrics = {column: metric for metric, column in episode["metric_columns"].items()}
    wanted = {name: goal for name, goal in wanted.items() if name in ours and goal in ours}
    names = [name for name in ours if name in wanted or name not in wanted.values()]
    with panels_in(svg := io.BytesIO(), len(names), columns_for(len(names)), 1.7) as panels:
        for panel, name in zip(panels, names, strict=True):
            for who, trace in reversed(traces.items()):
                if line := trace.get(name):
                    marker = "." if len(line["steps"]) < 10 else ""
                    panel.plot(line["steps"], line["values"], c=COLOURS[who], lw=1.1, marker=marker)
            if goal := ours.get(wanted.get(name)):
                panel.step(goal["steps"], goal["values"], "k--", linewidth=0.8, where="post")
            for bound in bounds:
                if bound["metric"] == metrics.get(name) and bound["every_episode"]:
                    panel.axhline(bound["limit"], color=RED, linestyle=":")
            metric = metrics.get(name, name)
            panel.set_title(short(metric) + " (the metric)" * (metric != name))
            panel.grid(alpha=0.25)
        panels[0].figure.supxlabel("step", fontsize=9)
    return svg.getvalue()


def maps_plot(action: dict[str, Any], inputs: dict[str, Any]) -> bytes:
    responses = [each for each in action["responses"] if "curves" in each]
    columns = columns_for(len(responses))
    with panels_in(svg := io.BytesIO(), len(responses), columns, 2.1, sharey=True) as panels:
        for panel, response in zip(panels, responses, strict=True):
            draw_map(panel, response, inputs[response["input"]], action["is_whole"])
        low, high = action["limits"]
        reach = high - low or 1
        panels[0].set_ylim(low - 0.12 * reach, high + 0.12 * reach)
        panels[0].yaxis.set_major_locator(MaxNLocator(4, integer=action["is_whole"]))
        for panel in panels[::columns]:
            panel.set_ylabel(short(action["name"], 22))
    return svg.getvalue()


def draw_map(panel: Axes, response: dict[str, Any], swept: dict[str, Any], is_whole: bool) -> None:
    x = np.array(swept["values"])
    curves = {name: np.array(each, float) for name, each in response["curves"].items()}
    half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
    edges = np.append(x - half, x[-1] + half)
    across: dict[str, Any] = {"transform": panel.get_xaxis_transform()}
    if trained := swept["trained"]:
        for span in (edges[0], trained[0]), (trained[1], edges[-1]):
            if span[1] - span[0] > 1.01 * half:
                panel.axvspan(*span, color="#eaeef2", linewidth=0)
    if response["is_limited"] or curves["guarded"].any():
        # As high as the share of moments at which a rule applies.
        panel.stairs(curves["guarded"], edges, fill=True, color=GREEN, alpha=0.2, **across)
        panel.plot(x, curves["unguarded"], color=COLOURS["agent"], linestyle=":")
    style: dict[str, Any] = {"drawstyle": "steps-mid"} if is_whole else {}
    style |= {"marker": "o", "linestyle": ""} if swept["is_choice"] or len(x) == 1 else {}
    if "low" in curves:
        band = panel.fill_between(x, curves["low"], curves["high"], step="mid" if style else None)
        band.set(color=COLOURS["agent"], alpha=0.15, linewidth=0)
    panel.plot(x, curves["baseline"], color=COLOURS["baseline"], linewidth=2.2, ms=8, **style)
    panel.plot(x, curves["agent"], color=COLOURS["agent"], ms=5, **style)
    for each in response["opposed"]:
        panel.axvspan(each["from"], each["to"], 0.95, 1, color=RED, linewidth=0)
    panel.vlines(swept["samples"], 0, 0.04, color="#24292f", alpha=0.4, linewidth=0.7, **across)
    if swept["is_choice"]:
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    panel.set_xlim(edges[0], edges[-1])
    panel.set_xlabel(short(swept["name"]))
