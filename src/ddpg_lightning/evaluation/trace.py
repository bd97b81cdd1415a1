"""One episode, step by step, in the environment's own names and units."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.envs.spaces.observations import LEAF_SPACES, is_image, label_of, leaves, part_at
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.storage.atomic import replacing, write_atomically
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.text import distinct_names

MOST_PANELS = 48
PANELS_IN_A_COLUMN = 8
COLOURS = {"agent": "#0072b2", "baseline": "#d55e00"}

Trace = dict[str, list[Any]]


def trace_episode(player: Player, seed: int) -> Trace:
    """A row holds an observation, the action applied there, and what that step gave."""
    rows = []

    def watch(simulator: Simulator, outcome: Outcome) -> None:
        env = simulator.traced
        observed = components(env.observation_space, env.acted_on, "observation")
        applied = components(env.action_space, env.applied, "action")
        metrics = simulator.metrics.latest.items() if simulator.config.metrics else ()
        rows.append([*observed, *applied, ("reward", outcome.reward), *metrics])

    player.play([seed], watch, is_traced=True)
    names = distinct_names([name for name, _ in rows[0]], taken=["player", "step"])
    return {name: [row[index][1] for row in rows] for index, name in enumerate(names)}


def components(space: spaces.Space, value: Any, whole: str) -> Iterator[tuple[str, Any]]:
    for path, leaf in leaves(space, ()):
        if isinstance(leaf, LEAF_SPACES) and not (isinstance(leaf, spaces.Box) and is_image(leaf)):
            name = label_of(path, whole) if whole == "observation" else label_of((whole, *path))
            numbers = np.ravel(part_at(path, value))
            for index, number in enumerate(numbers + 0 if numbers.dtype == bool else numbers):
                yield name if len(numbers) == 1 else f"{name}[{index}]", number


def write_table(traces: dict[str, Trace], path: Path) -> None:
    rows = [
        [player, step, *row]
        for player, trace in traces.items()
        for step, row in enumerate(zip(*trace.values(), strict=True))
    ]
    write_atomically(path, csv_text([["player", "step", *traces["agent"]], *rows]).encode())


def write_plot(traces: dict[str, Trace], path: Path, title: str) -> None:
    """With too many components, the first observations make way for the rest."""
    import matplotlib.style
    from matplotlib.figure import Figure

    names = list(traces["agent"])[-MOST_PANELS:]
    columns = math.ceil(len(names) / PANELS_IN_A_COLUMN)
    rows = math.ceil(len(names) / columns)
    if len(names) < len(traces["agent"]):
        title += f" (the last {len(names)} of {len(traces['agent'])} columns)"
    with matplotlib.style.context(["default", {"text.parse_math": False}]):
        size = max(8, 5 * columns), 1 + 1.3 * rows
        figure = Figure(figsize=size, dpi=110, layout="constrained")
        panels = figure.subplots(rows, columns, sharex=True, squeeze=False).T.ravel()
        for panel, name in zip(panels, names, strict=False):
            for player, trace in traces.items():
                values = np.array(trace[name], float)
                # A figure that only some steps give would make no line.
                marker = "." if np.isnan(values).any() or len(values) == 1 else ""
                panel.plot(values, color=COLOURS[player], linewidth=1.2, marker=marker)
            panel.set_title(name, loc="left", fontsize="medium")
            panel.spines[["top", "right"]].set_visible(False)
            panel.grid(alpha=0.3)
        for panel in panels[len(names) :]:
            panel.remove()
        panels[len(names) - 1].tick_params(labelbottom=True)
        figure.suptitle(title)
        figure.supxlabel("Step", fontsize="medium")
        figure.legend(panels[0].lines, traces, loc="outside lower right", ncols=2, frameon=False)
        with replacing(path) as file:
            figure.savefig(file, format="png")
