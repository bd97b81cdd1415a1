"""Puts a table's rows in the order of their episodes and steps, and finds where each begins."""

import numpy as np
import pandas

from ddpg_lightning.logs.clock import check_clock, is_regular, read_clock, tick_of
from ddpg_lightning.logs.table import GAP, Table

GOES_ON = (
    "goes on after a row that ends it. If several environments share the file, name their column "
    "in data.columns.env. If not, give each episode a name of its own, or add a column 'step'"
)


def arrange(table: Table) -> np.ndarray:
    """Sorts the table, and returns whether each row begins an episode."""
    labels, name, ticks = labels_of(table), "step", None
    if "step" in table:
        ticks = table.numbers("step")
        table.refuse(np.isnan(ticks), "step", "is empty")
    elif clock := read_clock(table):
        name, ticks = clock
    table.take(order := order_of(table, labels, ticks))
    begins = np.diff(labels[order], prepend=-1) != 0
    ends = flags(table, "terminated") | flags(table, "truncated") | flags(table, "done")
    if ticks is None:
        refuse_backwards(table, begins, ends)
    else:
        ticks = ticks[order]

    # Where episodes lie in blocks, a label that comes back is another episode, unless it counts on.
    blocks = np.cumsum(np.diff(labels, prepend=-1) != 0)
    moves = np.zeros(len(table)) if ticks is None else np.diff(ticks, prepend=np.nan)
    if blocks[-1] <= len(table) / 2:
        counts_on = np.abs(moves / tick_of(moves[~begins]) - 1) < 0.5
        begins |= (np.diff(blocks[order], prepend=0) != 0) & ~counts_on

    is_closing = closing_rows(table)
    if (episode := table.columns.marks["episode"]) in table and "step" not in table:
        goes_on = np.append(False, (ends & ~is_closing)[:-1]) & ~begins & ~is_closing
        table.refuse(goes_on & (moves == 0), episode, GOES_ON)
    begins[1:] |= ends[:-1] & ~is_closing[1:]
    begins[1:] |= is_closing[:-1] & (ends | np.append(False, ends[:-1]))[:-1]
    if ticks is None:
        return begins
    if name != "step":
        return check_clock(table, name, ticks, begins, is_closing)
    begins |= (moves < 0) | ((moves == 0) & (ticks == ticks.min()))
    repeats = "repeats. If episodes share the file, name their column in data.columns.episode"
    table.refuse(~begins & (moves == 0), name, repeats)
    table.refuse(~begins & (moves != 1), name, f"does not follow the step before. {GAP}")
    return begins


def flags(table: Table, mark: str) -> np.ndarray:
    if (name := table.columns.marks[mark]) not in table:
        return np.zeros(len(table), bool)
    numbers = np.nan_to_num(table.numbers(name))
    table.refuse(~np.isin(numbers, (0, 1)), name, "is not 0, 1, true or false")
    return numbers == 1


def closing_rows(table: Table) -> np.ndarray:
    """Returns whether each row holds an observation alone."""
    rest = table.columns.needed[len(table.columns.seen) :]
    return np.logical_and.reduce([np.isnan(table.numbers(name)) for name in rest])


def labels_of(table: Table) -> np.ndarray:
    """Numbers the episodes that the file names, as they first appear."""
    labels = np.zeros(len(table), int)
    for name in filter(table.__contains__, table.columns.labels):
        codes, names = pandas.factorize(table.cells(name).ffill())  # merged cells name it once
        same, _ = pandas.factorize(np.array([str(each).strip() for each in [*names, ""]]))
        labels, _ = pandas.factorize(labels * len(same) + same[codes])
    return labels


def order_of(table: Table, labels: np.ndarray, ticks: np.ndarray | None) -> np.ndarray:
    """Returns the rows episode by episode, and oldest first where `ticks` shows which that is."""

    def moves_in(order: np.ndarray) -> np.ndarray:
        return np.diff(np.asarray(ticks)[order])[np.diff(labels[order]) == 0]

    order = labels.argsort(kind="stable")
    if ticks is None or not (falls := ((moves := moves_in(order)) < 0).sum()):
        return order
    if falls > (moves > 0).sum() * (1 if "step" in table else 3):
        labels, order = -labels, order[::-1]
    elif falls < len(moves) / 4 and table.columns.marks["episode"] not in table:
        return order  # a few falls are beginnings
    moves = moves_in(ordered := np.lexsort((ticks, labels)))
    return ordered if (moves > 0).all() and is_regular(moves) else order


def refuse_backwards(table: Table, begins: np.ndarray, ends: np.ndarray) -> None:
    """Refuses a log with no steps or times, whose episodes count down or end on their first row."""
    is_last, marks = np.append(begins[1:], True), table.columns.marks
    is_backwards = (ends & begins & ~is_last).any()
    if marks["episode"] in table:
        numbers = table.parse(table.cells(marks["episode"])[begins])
        is_backwards |= len(numbers) > 2 and (np.diff(numbers) == -1).all()
    if is_backwards and not ((ends | closing_rows(table)) & is_last & ~begins).any():
        names = (marks[mark] for mark in ("episode", "done", "terminated", "truncated"))
        problem = "seems to run backwards. Sort the oldest row first, or add a column 'step'"
        table.refuse(np.arange(len(table)) == 0, next(filter(table.__contains__, names)), problem)
