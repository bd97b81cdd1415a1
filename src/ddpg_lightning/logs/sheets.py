"""Reads a CSV, Excel or Parquet file as a header and the cells under it."""

import contextlib
import csv
import io
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas
from bs4 import UnicodeDammit

from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.columns import LogColumns
from ddpg_lightning.logs.sources import EXCEL, PARQUET, refuse_more_steps
from ddpg_lightning.logs.spelling import Spelling, tidy
from ddpg_lightning.text import one_line

SEPARATORS = ",;\t|"
HEAD_ROWS = 200  # in which the header is looked for


class Sheet(NamedTuple):
    name: str
    header: list[str]
    header_row: int  # counted from 1, as a spreadsheet does
    cells: pandas.DataFrame  # rows and columns are numbered from 0
    separator: str = ""
    decimal: str = ""  # the mark, if the numbers in `cells` were parsed with one


def read_sheets(path: Path, columns: LogColumns, capacity: int) -> list[Sheet]:
    try:
        if path.suffix.lower() in EXCEL:
            return list(excel_sheets(path, columns))
        if path.suffix.lower() in PARQUET:
            return [parquet_sheet(path, capacity)]
        return [csv_sheet(path, columns)]
    except InputError:
        raise
    except Exception as error:  # each reader has its own kinds, for a damaged file
        cause = getattr(error, "strerror", None) or one_line(str(error).strip())
        raise InputError(f"data: cannot read {path}: {cause:.300}") from None


def excel_sheets(path: Path, columns: LogColumns) -> Iterator[Sheet]:
    book = pandas.read_excel(
        path, None, header=None, engine="calamine", keep_default_na=False, na_values=[""]
    )
    for name, cells in book.items():
        if len(cells):
            head = cells.head(HEAD_ROWS).astype(object).fillna("").map(str).to_numpy().tolist()
            _, row = columns.header_among(head)
            below = cells.iloc[row + 1 :].reset_index(drop=True)
            yield Sheet(f"{path}, sheet '{one_line(name)}'", head[row], row + 1, below)


def parquet_sheet(path: Path, capacity: int) -> Sheet:
    """Reads a Parquet file. A column of lists, such as `action`, becomes `action[0]` and on."""
    import pyarrow.parquet

    refuse_more_steps(pyarrow.parquet.read_metadata(path).num_rows // 2, capacity)
    frame, cells = pandas.read_parquet(path), dict[str, pandas.Series]()
    is_counter = frame.index.names == [None] and frame.index.dtype.kind == "i"
    for name, column in frame.reset_index(drop=is_counter).items():
        if getattr(next(iter(given := column.dropna()), None), "ndim", 0):
            parts = pandas.DataFrame(given.tolist(), given.index).reindex(column.index)
            cells |= {f"{name}[{at}]" if parts.shape[1] > 1 else name: parts[at] for at in parts}
        else:
            cells[str(name)] = column
    return Sheet(str(path), list(cells), 0, pandas.DataFrame(dict(enumerate(cells.values()))), ",")


def csv_sheet(path: Path, columns: LogColumns) -> Sheet:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if not text or text.isspace():
        raise InputError(f"data: {path} is empty")
    if "\0" in text[:20]:
        raise InputError(
            f"data: {path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
            "A workbook's name must end in .xlsx, and a Parquet file's in .parquet."
        )
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    del text
    heads = {each: first_rows(file, each, HEAD_ROWS) for each in SEPARATORS}
    separator = max(heads, key=lambda each: columns.header_among(heads[each])[0])
    _, row = columns.header_among(head := heads[separator])
    found = columns.find(header := head[row], f"data: {path}, row {row + 1:,}")

    # Pandas parses numbers fast, but may do so only once the decimal mark is beyond doubt.
    needed = {found[name] for name in columns.needed}
    sample = (cell for cells in head[row + 1 :] for at, cell in enumerate(cells) if at in needed)
    marks = Spelling(map(tidy, sample)).decimals
    decimal = marks.pop() if len(marks) == 1 and separator not in marks else ""
    labels = {found[name]: str for name in columns.labels if name in found}
    first_rows(file, separator, row + 1)
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        warnings.simplefilter("error", pandas.errors.ParserWarning)
        try:
            cells = pandas.read_csv(
                file,
                sep=separator,
                decimal=decimal or ".",
                names=range(len(header) + 1),  # one more, for a separator that ends the line
                index_col=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                dtype=labels if decimal else object,
            )
            too_long = (cells.pop(len(header)).dropna().index + 1).tolist()
        except pandas.errors.ParserWarning:
            too_long = [1]
        except pandas.errors.ParserError as error:
            if not (too_long := re.findall(r"fields in line (\d+)", str(error))):
                raise
    if too_long:
        raise InputError(
            f"data: {path}, row {row + 1 + int(too_long[0]):,}: it has more cells than the header. "
            "Numbers with decimal commas need quotes, or another separator."
        )
    return Sheet(str(path), header, row + 1, cells, separator, decimal)


def first_rows(file: io.TextIOWrapper, separator: str, count: int) -> list[list[str]]:
    """Reads them from the start, and leaves the file at the row after them."""
    file.seek(0)
    rows: list[list[str]] = []
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    with contextlib.suppress(csv.Error):  # under the wrong separator, a quote may never close
        rows.extend(itertools.islice(reader, count))
    return rows
