"""One episode, step by step, in the environment's own names and units."""

import math
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.forms import INTERVENTIONS
from ddpg_lightning.config.grid import split_values
from ddpg_lightning.envs.see_through import Observer
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.envs.spaces.images import is_image
from ddpg_lightning.envs.spaces.observations import (
    LEAF_SPACES,
    component_labels,
    label_of,
    leaves,
    part_at,
)
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.figures import COLOURS, png_figure
from ddpg_lightning.evaluation.players import Player, PolicyPlayer
from ddpg_lightning.storage.atomic import replacing, write_atomically
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.text import did_you_mean, distinct_names, nearest

MOST_PANELS = 48
PANELS_IN_A_COLUMN = 8

Trace = dict[str, list[Any]]


def trace_episode(player: Player, seed: int) -> Trace:
    rows: list[list[tuple[str, Any]]] = []
    player.play([seed], lambda *step: rows.append(row_of(*step)), is_traced=True)
    return {name: [row[index][1] for row in rows] for index, name in enumerate(names_of(rows[0]))}


def row_of(simulator: Simulator, outcome: Outcome) -> list[tuple[str, Any]]:
    return [cell for part in row_parts(simulator) for cell in part]


def row_parts(simulator: Simulator) -> list[list[tuple[str, Any]]]:
    """An observation, the action applied there, its reward and its metrics, under any wrappers."""
    env, log = simulator.traced, simulator.metrics
    applied = list(components(env.action_space, env.applied, "action"))
    if len(labels := simulator.action_labels) == len(applied):
        applied = [(label, value) for label, (_, value) in zip(labels, applied, strict=True)]
    hidden = log.built_in - {INTERVENTIONS}
    metrics = [(name, log.latest[name]) for name in log.reductions if name not in hidden]
    reward = [("reward", float(np.asarray(env.paid).item()))]
    return [observed(simulator, "acted_on"), applied, reward, metrics]


def observed(simulator: Simulator, when: str) -> list[tuple[str, Any]]:
    env, given = simulator.traced, simulator.config.names
    cells = list(components(env.observation_space, getattr(env, when), "observation"))
    if len(given) == len(cells):
        return [(name or label, value) for name, (label, value) in zip(given, cells, strict=True)]
    if given and simulator.config.wrappers:  # they are of what the wrappers make of it
        outer = cast(Observer, simulator.env)
        seen = list(components(outer.observation_space, getattr(outer, when), "observation"))
        pairs = zip(given, seen, strict=True) if len(given) == len(seen) else ()
        cells += [(name, value) for name, (_, value) in pairs if name]
    return cells


def names_of(row: list[tuple[str, Any]]) -> list[str]:
    return distinct_names([name for name, _ in row], taken=["player", "step"])


def marks_beside(names: list[str]) -> list[str]:
    """The columns that show where episodes end."""
    return distinct_names(["episode", "terminated", "truncated"], taken=names)


@dataclass
class Transcript:
    """Watches one episode, and keeps it in the form that `data` reads."""

    who: str
    header: str = ""
    lines: list[str] = field(default_factory=list)

    def __call__(self, simulator: Simulator, outcome: Outcome) -> None:
        row = row_of(simulator, outcome)
        if not self.header:
            episode, terminated, _ = marks_beside(names := names_of(row))
            self.header = csv_text([["player", episode, "step", *names, terminated]])
        place, values = (self.who, simulator.seed), [value for _, value in row]
        rows: list[list[Any]] = [[*place, simulator.steps - 1, *values, int(outcome.terminated)]]
        if outcome.ends:  # one more row holds the last observation
            last = [value for _, value in observed(simulator, "seen")]
            rows.append([*place, simulator.steps, *last, *[None] * (len(row) + 1 - len(last))])
        self.lines.append(csv_text(rows))


@dataclass
class EpisodeLog:
    """One player's scored episodes, in a temporary file."""

    who: str
    file: IO[bytes]
    header: str = ""

    def new_transcript(self) -> Transcript:
        return Transcript(self.who)

    def add(self, transcript: Transcript) -> None:
        self.header = transcript.header
        self.file.writelines(map(str.encode, transcript.lines))

    def clear(self) -> None:
        self.file.seek(0)
        self.file.truncate()


def write_logs(logs: Sequence[EpisodeLog], path: Path) -> None:
    with replacing(path) as file:
        file.write(logs[0].header.encode())
        for log in logs:
            log.file.seek(0)
            shutil.copyfileobj(log.file, file)


def components(space: spaces.Space, value: Any, whole: str) -> Iterator[tuple[str, Any]]:
    for path, leaf in leaves(space, ()):
        if isinstance(leaf, LEAF_SPACES) and not is_image(leaf):
            name = label_of(path, whole) if whole == "observation" else label_of((whole, *path))
            numbers = np.ravel(part_at(path, value))
            numbers = numbers + 0 if numbers.dtype == bool else numbers
            yield from zip(component_labels(name, len(numbers)), numbers, strict=True)


def chosen_columns(names: list[str], choice: str | None) -> list[str]:
    """Returns the columns that `--columns` selects. `action` also matches `action[0]`."""
    chosen: list[str] = []
    for word in split_values(choice) if choice else ["*"]:
        pattern = ".*".join(map(re.escape, word.split("*"))) + r"([.\[].*)?"
        if not (found := [name for name in names if re.fullmatch(pattern, name, re.DOTALL)]):
            hint = did_you_mean(nearest(word, names)) or f" It has {', '.join(names[:20])}."
            raise InputError(f"--columns: the trace has no '{word}'.{hint}")
        chosen += found
    return list(dict.fromkeys(chosen))


def set_points(player: PolicyPlayer) -> dict[str, str]:
    """The wanted column for each measured one."""
    policy = player.policy
    count = len(policy.observations.labels()) - policy.observations.mask_size
    names = player.env.names if len(player.env.names) == count else []
    labels = {place: label for label, place in policy.observations.labels(names).items()}
    return {labels[measured]: labels[wanted] for measured, wanted in policy.memory.pairs}


def write_table(traces: dict[str, Trace], names: list[str], path: Path) -> None:
    rows = [
        [player, step, *row]
        for player, trace in traces.items()
        for step, row in enumerate(zip(*(trace[name] for name in names), strict=True))
    ]
    write_atomically(path, csv_text([["player", "step", *names], *rows]).encode())


def write_plot(
    traces: dict[str, Trace], chosen: list[str], wanted: dict[str, str], path: Path, title: str
) -> None:
    """Plots the traces. With too many columns, the first observations are left out."""
    wanted = {
        name: goal for name, goal in wanted.items() if name in chosen and goal in traces["agent"]
    }
    chosen = [name for name in chosen if name in wanted or name not in wanted.values()]
    names = chosen[-MOST_PANELS:]
    columns = math.ceil(len(names) / PANELS_IN_A_COLUMN)
    rows = math.ceil(len(names) / columns)
    if len(names) < len(chosen):
        title += f" (the last {len(names)} of {len(chosen)} columns)"
    with png_figure(path, max(8, 5 * columns), 1 + 1.3 * rows) as figure:
        panels = figure.subplots(rows, columns, sharex=True, squeeze=False).T.ravel()
        for panel, name in zip(panels, names, strict=False):
            for player, trace in traces.items():
                values = np.array(trace[name], float)
                # A figure that only some steps give would make no line.
                marker = "." if np.isnan(values).any() or len(values) == 1 else ""
                panel.plot(values, color=COLOURS[player], linewidth=1.2, marker=marker)
            if goal := wanted.get(name):
                for trace in traces.values():
                    panel.plot(trace[goal], "k--", linewidth=0.9, drawstyle="steps-post")
            panel.set_title(
                f"{name}, and {goal} (dashed)" if goal else name, loc="left", fontsize="medium"
            )
        for panel in panels[len(names) :]:
            panel.remove()
        panels[len(names) - 1].tick_params(labelbottom=True)
        figure.suptitle(title)
        figure.supxlabel("Step", fontsize="medium")
        figure.legend(
            panels[0].lines[: len(traces)],
            traces,
            loc="outside lower right",
            ncols=2,
            frameon=False,
        )
