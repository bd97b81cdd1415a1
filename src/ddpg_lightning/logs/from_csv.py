"""Cuts a table into episodes, and checks each of its cells."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from ddpg_lightning.envs.spaces.actions import ActionAdapter, ChoiceActions
from ddpg_lightning.envs.spaces.observations import CHOICE_SPACES, ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.trace import action_labels, marks_beside
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.table import Table
from ddpg_lightning.text import did_you_mean, distinct_names, nearest

CLOCKS = "time", "timestamp"
ROUNDING = 1e-4  # of an action's range, by which a printed number may pass its bound
GAP = "Fill it in, or begin a new episode after it"
REGULAR_SHARE, DAY_SECONDS = 0.75, 86_400


def read_csv(
    path: Path,
    observations: ObservationAdapter,
    actions: ActionAdapter,
    labels: Sequence[str],
    columns: Mapping[str, str],
) -> Episodes:
    """A row holds an observation, the action applied there, and what that step gave."""
    acting = action_labels(actions.space)
    needed = distinct_names([*labels, *acting, "reward"], taken=["player", "step"])
    seen, acting, reward = needed[: len(labels)], needed[len(labels) : -1], needed[-1]
    marks, clocks = marks_beside(needed), [name for name in CLOCKS if name not in needed]
    ours = [*needed, "player", "step", *marks, *clocks]
    for name in columns.keys() - ours:
        hint = did_you_mean(nearest(name, ours)) or f" They are {', '.join(ours):.400}."
        raise InputError(f"data.columns: '{name}' is none of our names for a column.{hint}")
    names = {
        name: columns.get(name, name)
        for name in ours
        if name in columns or name not in columns.values() or name in needed
    }
    if not len(table := Table(path, names, [*needed, *columns], ["player", marks[0]])):
        raise InputError(f"data: {path} has no step")

    applied, rewards = (
        np.column_stack([table.numbers(name) for name in acting]),
        table.numbers(reward),
    )
    episode, terminated, truncated = marks
    terminates, is_cut = (flags(table, name) for name in (terminated, truncated))
    is_closing = np.isnan(applied).all(axis=1) & np.isnan(rewards)  # it has the last observation
    begins = beginnings(table, ["player", episode], terminates | is_cut, is_closing)
    is_last = np.append(begins[1:], True)
    for name, numbers in zip([*acting, reward], [*applied.T, rewards], strict=True):
        table.refuse(np.isnan(numbers) & ~(is_closing & is_last), name, f"is empty. {GAP}")
    if "step" not in table:
        for name in filter(table.__contains__, clocks):
            refuse_skipped_time(table, name, begins)
    refuse_outside(table, acting, applied, *actions.limits())
    flat = flat_observations(table, seen, observations)

    # With no closing row, the last step's outcome is unknown, which matters unless it terminated.
    is_step = ~is_last | (terminates & ~is_closing)
    (lasts,) = is_last.nonzero()
    lengths = np.diff(np.cumsum(is_step)[lasts], prepend=0)
    lasts, lengths = lasts[lengths > 0], lengths[lengths > 0]
    if not len(lasts):
        raise InputError(
            f"data: {path} has no step. An episode needs two rows, unless it terminates."
        )
    ended = terminates[lasts] | (is_closing[lasts] & terminates[lasts - 1])
    return Episodes(flat[is_step], applied[is_step], rewards[is_step], lengths, flat[lasts], ended)


def flags(table: Table, name: str) -> np.ndarray:
    numbers = np.nan_to_num(table.numbers(name)) if name in table else np.zeros(len(table))
    table.refuse(~np.isin(numbers, (0, 1)), name, "is not 0, 1, true or false")
    return numbers == 1


def beginnings(
    table: Table, labels: list[str], ends: np.ndarray, is_closing: np.ndarray
) -> np.ndarray:
    begins = np.arange(len(table)) == 0
    begins[1:] |= ends[:-1] & ~is_closing[1:]
    begins[1:] |= is_closing[:-1] & (ends | np.append(False, ends[:-1]))[:-1]
    for name in filter(table.__contains__, labels):
        codes, _ = pandas.factorize(
            table.cells(name).str.strip().ffill()
        )  # merged cells name it once
        begins[1:] |= codes[1:] != codes[:-1]
    if "step" in table:
        steps = table.numbers("step")
        table.refuse(np.isnan(steps), "step", "is empty")
        moves = np.diff(steps, prepend=math.inf)
        begins |= (moves < 0) | ((moves == 0) & (steps == steps.min(initial=math.inf)))
        table.refuse(~begins & (moves != 1), "step", f"does not follow the step before. {GAP}")
    return begins


def refuse_skipped_time(table: Table, name: str, begins: np.ndarray) -> None:
    """Only a clock that can be read, and that ticks evenly, shows where rows are missing."""
    doubts = []
    for seconds in readings_of(table.cells(name)):
        moves = np.diff(seconds, prepend=math.nan)
        if (known := moves[~begins & ~np.isnan(moves)]).size:
            usual = np.median(known)
            is_even = np.abs(moves - usual) < abs(usual) / 2
            if is_even[~begins].mean() >= REGULAR_SHARE:
                doubts.append((~begins & ~is_even, usual))
    if doubts:
        is_wrong, usual = min(doubts, key=lambda each: each[0].sum())
        table.refuse(~begins & (usual < 0), name, "is before the row above. Sort the oldest first")
        table.refuse(is_wrong, name, f"is not one step after the row before. {GAP}")


def readings_of(cells: Any) -> Iterator[np.ndarray]:
    """In seconds, or the column's own unit. NaN where a cell cannot be read in that way."""
    if cells.dtype.kind in "fiu":
        yield cells.to_numpy(float)
        return
    texts = cells.astype(str).str.strip()
    if pandas.to_numeric(texts.iloc[:9].str.replace(",", "."), errors="coerce").notna().any():
        yield pandas.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
        return
    has_no_date = re.fullmatch(r"\d\d?:[\d:.]+", str(texts.iloc[0]))
    for is_day_first in (
        (False,) if has_no_date or str(texts.iloc[0])[:4].isdigit() else (False, True)
    ):
        with warnings.catch_warnings(action="ignore"):
            dated = "2000-01-01 " + texts if has_no_date else texts
            times = pandas.to_datetime(dated, utc=True, dayfirst=is_day_first, errors="coerce")
        seconds = (times - times.min()).dt.total_seconds().to_numpy(float)
        yield np.unwrap(seconds, period=DAY_SECONDS) if has_no_date else seconds


def refuse_outside(
    table: Table,
    names: Sequence[str],
    numbers: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    is_whole: bool,
) -> None:
    for name, column, least, most in zip(names, numbers.T, low, high, strict=True):
        slack = 0 if is_whole else ROUNDING * (most - least)
        is_outside = (column < least - slack) | (column > most + slack)
        table.refuse(is_outside, name, f"is outside the bounds, {least:g} to {most:g}")
        table.refuse((column % 1 > 0) & is_whole, name, "is not a whole number")


def flat_observations(
    table: Table, names: Sequence[str], observations: ObservationAdapter
) -> np.ndarray:
    parts, left = [], list(names)
    for _, leaf in observations.leaves:
        own, left = left[: math.prod(leaf.shape)], left[math.prod(leaf.shape) :]
        numbers = np.column_stack([table.numbers(name) for name in own])
        for name, column in zip(own, numbers.T, strict=True):
            table.refuse(np.isnan(column), name, f"is empty. {GAP}")
        if isinstance(leaf, CHOICE_SPACES):
            choices = ChoiceActions(leaf)
            refuse_outside(table, own, numbers, *choices.limits())
            numbers = (choices.vectors_of(numbers) + 1) / 2
        parts.append(numbers)
    return np.hstack(parts)
