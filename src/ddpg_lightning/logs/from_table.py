"""Cuts a file's tables into episodes, and checks each of their cells."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ddpg_lightning.envs.spaces.actions import ChoiceActions, action_labels
from ddpg_lightning.envs.spaces.observations import CHOICE_SPACES, ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.columns import LogColumns
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.ordering import arrange, closing_rows, flags
from ddpg_lightning.logs.sheets import read_sheets
from ddpg_lightning.logs.table import GAP, Table
from ddpg_lightning.logs.task import ROUNDING, Task
from ddpg_lightning.text import count_of, one_line


def read_tables(path: Path, task: Task) -> Episodes:
    """Reads each sheet that has one of the needed columns."""
    acting = action_labels(task.actions.space, task.env.action_names)
    columns = LogColumns(task.labels, acting, task.columns, paid=not task.reward)
    if not (sheets := read_sheets(path, columns, task.capacity)):
        raise InputError(f"data: {path} is empty")
    scores = [columns.header_among([sheet.header])[0][0] for sheet in sheets]
    parts = []
    for sheet, score in zip(sheets, scores, strict=True):
        if score < max(scores) / 2:
            task.note(sheet.name, "it lacks the columns of a log, and is left out")
            continue
        if not len(table := Table(sheet, columns)):
            raise InputError(f"data: {sheet.name} has no step")
        parts.append(episodes_in(table, task))
        for note in table.notes:
            task.note(sheet.name, note)
    return Episodes.joined(parts)


def episodes_in(table: Table, task: Task) -> Episodes:
    """Cuts a table into episodes.

    A row holds an observation, the action applied there, and what that step gave.
    """
    begins, columns = arrange(table), table.columns
    is_last, is_closing = np.append(begins[1:], True), closing_rows(table)
    given = {name: table.numbers(name) for name in columns.needed[len(columns.seen) :]}
    for name, numbers in given.items():
        table.refuse(np.isnan(numbers) & ~(is_closing & is_last), name, f"is empty. {GAP}")
    applied = np.column_stack([given[name] for name in columns.acting])
    refuse_outside(table, columns.acting, applied, *task.actions.limits())
    flat = flat_observations(table, columns.seen, task.observations)
    terminates = terminations(table, begins, is_closing, task.time_limit)

    # With no closing row, the last step's outcome is unknown, which matters unless it terminated.
    is_step = ~is_last | (terminates & ~is_closing)
    rewards = given.get(columns.reward, np.zeros(len(table)))
    if task.reward and is_step.any():
        following = flat[np.arange(len(table)) + ~is_last]
        steps = flat[is_step], applied[is_step], following[is_step]
        rewards[is_step] = task.rewards_of(*steps)
        if (is_step & is_last).any() and task.reads_outcome(*steps):
            is_step, terminates = ~is_last, terminates & (~is_last | is_closing)
    (lasts,) = is_last.nonzero()
    lengths = np.diff(np.cumsum(is_step)[lasts], prepend=0)
    lasts, lengths = lasts[lengths > 0], lengths[lengths > 0]
    if not len(lasts):
        raise InputError(
            f"data: {table.sheet.name} has no step. An episode needs two rows, unless it "
            "terminates. If episodes are interleaved, name their column in data.columns.episode."
        )
    note_omissions(table, int((~is_step & ~is_closing).sum()), bool(task.reward))
    ended = terminates[lasts] | (is_closing[lasts] & terminates[lasts - 1])
    steps = flat[is_step], applied[is_step], rewards[is_step]
    return Episodes(*steps, lengths, flat[lasts], ended, infos_in(table, is_step, lengths))


def terminations(
    table: Table, begins: np.ndarray, is_closing: np.ndarray, time_limit: int | None
) -> np.ndarray:
    """Returns whether each row terminates its episode.

    `done` stands in for `terminated`, except at a truncation or the environment's time limit.
    """
    if table.columns.marks["terminated"] in table:
        return flags(table, "terminated")
    rows = np.arange(len(table))
    steps = rows - np.maximum.accumulate(rows * begins) + ~is_closing
    is_cut: np.ndarray = flags(table, "truncated") | (steps == time_limit)
    return flags(table, "done") & ~is_cut


def note_omissions(table: Table, unfinished: int, has_reward_function: bool) -> None:
    if unfinished:
        table.notes.append(
            f"the last step of {count_of(unfinished, 'episode')} is left out, since no row holds "
            "the observation after it"
        )
    if has_reward_function and (reward := table.columns.reward) in table:
        table.notes.append(f"data.reward takes the place of the column '{table.title(reward)}'")
    marks = {mark for mark, name in table.columns.marks.items() if name in table}
    is_marked = marks & {"episode", "step"} and marks & {"terminated", "done"}
    if not is_marked and (unread := one_line(", ".join(table.unread()))):
        table.notes.append(
            f"if one of its other columns ({unread:.200}) marks episodes or their ends, name it "
            "in data.columns as episode or terminated"
        )


def infos_in(table: Table, is_step: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns, for each episode, the other columns that hold numbers."""
    others = {
        name: table.parse(cells)[is_step]
        for name, cells in table.unread().items()
        if np.isfinite(table.parse(cells.dropna().head(1))).all()
    }
    ends = np.cumsum(lengths)
    spans = map(slice, ends - lengths, ends)
    return np.array([{name: each[span] for name, each in others.items()} for span in spans])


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
