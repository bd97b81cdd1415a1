"""Reads a log's times, and finds where they repeat, restart or skip."""

import re
import warnings

import numpy as np
import pandas

from ddpg_lightning.logs.table import GAP, Table

DATE = re.compile(r"\d{1,4}([-./ ])(\d\d?|[A-Za-z]{3,9})\1\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*( ?[AaPp][Mm])?")
DAY_SECONDS = 86_400
REGULAR_SHARE = 0.75  # of the intervals, for a clock to show where rows are missing
REPEAT = 0.1  # of a tick, within which two times are the same


def read_clock(table: Table) -> tuple[str, np.ndarray] | None:
    """Returns the name and the times of the column that is named, or else written, as a clock."""
    unread = table.unread().values()
    dates = [cells for cells in unread if DATE.match(first_of(cells))]
    hours = [cells for cells in unread if TIME_OF_DAY.fullmatch(first_of(cells))]
    names = [table.columns.marks["time"], table.columns.marks["timestamp"]]
    for cells in [*hours, *dates][:1]:
        table.found.setdefault(names[1], cells.name)
    for name in filter(table.__contains__, names):
        cells = table.cells(name)
        if dates and TIME_OF_DAY.fullmatch(first_of(cells)):
            table.found["its date"] = dates[0].name
            days = dates[0].ffill().astype(str).str.removesuffix(" 00:00:00")
            cells = days + " " + cells.astype(str)
        is_dated = DATE.match(first := first_of(cells)) or ":" in first
        times = seconds_in(cells) if is_dated else table.parse(cells)
        if np.isfinite(times).mean() > 0.5:
            return name, times
        table.notes.append(f"'{table.title(name)}' cannot be read as times, so it shows no gaps")
    return None


def first_of(cells: pandas.Series) -> str:
    return str(next(iter(cells.dropna()), "")).strip()


def seconds_in(cells: pandas.Series) -> np.ndarray:
    """Returns NaN for what is no time. Of day first and month first, the shorter span wins."""
    if cells.dtype.kind in "mM":
        return np.array((cells - cells.min()).dt.total_seconds())
    texts = cells.astype(str).str.strip().str.replace(r"(?<=:\d\d),", ".", regex=True)
    has_no_date = TIME_OF_DAY.fullmatch(first_of(cells))
    dated = "2000-01-01 " + texts if has_no_date else texts
    readings, standard = [], parsed(dated, format="ISO8601")
    for is_day_first in False, True:
        times = standard
        for _ in range(2):  # a spreadsheet writes midnight in a second form, as the date alone
            times = times.fillna(parsed(dated[times.isna()], dayfirst=is_day_first))
        readings.append(np.array((times - times.min()).dt.total_seconds()))
    seconds = min(readings, key=lambda each: (np.isnan(each).sum(), np.nan_to_num(each).max()))
    if has_no_date:
        known = ~np.isnan(seconds)
        seconds[known] = np.unwrap(seconds[known], period=DAY_SECONDS)
    return seconds


def parsed(texts: pandas.Series, **form: str | bool) -> pandas.Series:
    with warnings.catch_warnings(action="ignore"):
        times = pandas.to_datetime(texts, utc=True, errors="coerce", **form)
    return times.dt.as_unit("us")


def tick_of(moves: np.ndarray) -> float:
    """Returns the usual interval, or NaN if the clock never advances."""
    return float(np.median(moves[moves > 0])) if (moves > 0).any() else np.nan


def is_regular(moves: np.ndarray) -> bool:
    return (np.abs(moves / tick_of(moves) - 1) < 0.5).sum() >= REGULAR_SHARE * len(moves)


def excess_ticks(times: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """Returns by how many ticks each row is late: 0 at a beginning, and where it only jitters."""
    moves = np.diff(times, prepend=np.nan)
    excess = np.where(begins, 0, moves / tick_of(moves[~begins]) - 1)
    # A late row and then an early one, or the reverse, leave no step out.
    pairs = (np.abs(excess[1:] + excess[:-1]) < 0.5) & (np.minimum(excess[1:], excess[:-1]) >= -1)
    is_jitter = np.append(pairs, False) | np.append(False, pairs) | (np.abs(excess) < 0.5)
    return np.where(is_jitter, 0, excess)


def check_clock(
    table: Table, name: str, times: np.ndarray, begins: np.ndarray, is_closing: np.ndarray
) -> np.ndarray:
    """Returns `begins` for the rows that stay: of two with the same time, the later does."""
    moves = np.diff(times, prepend=np.nan)
    if (moves[~begins] < 0).sum() < (moves[~begins] > 0).sum() / 2:
        begins = begins | ((moves < 0) & (times < np.nanmin(times) + tick_of(moves[~begins]) / 2))
    if not is_regular(moves[~begins]):
        table.notes.append(
            f"'{table.title(name)}' repeats or does not tick evenly, so it shows no gaps. Each row "
            "counts as the step after the one before"
        )
        return begins
    table.refuse(np.isnan(times), name, "is empty, or is not a time in the first row's format")
    repeats = (np.abs(excess_ticks(times, begins) + 1) < REPEAT) & ~is_closing
    if repeats.any():
        table.notes.append(
            f"'{table.title(name)}' repeats in {repeats.sum():,} of the rows, first in row "
            f"{table.row_number(int(repeats.argmax())):,}. The later row of each pair stands"
        )
        begins = begins[~repeats]
        table.take(kept := np.flatnonzero(~np.append(repeats[1:], False)))
        times, is_closing = times[kept], is_closing[kept]
    excess = excess_ticks(times, begins)
    table.refuse(excess < -1, name, "is before the time in the row before it")
    is_wrong = (excess > 0) | ((excess < 0) & ~is_closing)
    table.refuse(is_wrong, name, f"is not one step after the row before. {GAP}")
    return begins
