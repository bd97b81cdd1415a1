"""A sheet's columns under our names, as numbers, with errors that name the row and the column."""

import itertools
import re
from functools import cached_property

import numpy as np
import pandas

from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.columns import LogColumns, plain
from ddpg_lightning.logs.sheets import Sheet
from ddpg_lightning.logs.spelling import DOUBTFUL, Spelling, number_in, tidy
from ddpg_lightning.text import one_line

GAP = "Fill it in, or begin a new episode after it"
NO_READING = re.compile(r"#.+|n/?a|null|none|bad.*|error")
TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)


class Table:
    """Leaves out empty rows, a row of units under the header, and rows of totals at the end."""

    def __init__(self, sheet: Sheet, columns: LogColumns) -> None:
        self.sheet, self.columns, self.notes = sheet, columns, list[str]()
        self.found = columns.find(sheet.header, self.at(sheet.header_row))
        frame = sheet.cells.dropna(how="all")
        for _, row in frame.head(1).iterrows():
            cells = [tidy(str(row[self.found[name]])) for name in columns.needed]
            cells = [cell for cell in cells if cell != "nan"]
            if all(number_in(cell) is None and not NO_READING.fullmatch(cell) for cell in cells):
                frame = frame.iloc[1:]
        while len(frame) and TOTAL.fullmatch(str(frame.iloc[-1].dropna().iloc[0])):
            frame = frame.iloc[:-1]
        self.frame = frame.infer_objects()

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.found

    def unread(self) -> dict[str, pandas.Series]:
        """Returns the other columns that have a name and a value, by the file's name for each."""
        return {
            plain(name): self.frame[at]
            for at, name in enumerate(self.sheet.header)
            if at not in self.found.values()
            and not re.fullmatch(r"|Unnamed: [\d.]+", plain(name))
            and self.frame[at].notna().any()
        }

    def take(self, rows: np.ndarray) -> None:
        """Keeps these rows, in this order."""
        self.frame = self.frame.iloc[rows]

    def cells(self, name: str) -> pandas.Series:
        return self.frame[self.found[name]]

    @cached_property
    def spelling(self) -> Spelling:
        texts = (texts_in(self.cells(name)).values() for name in self.columns.needed)
        spelling = Spelling(itertools.chain(*texts))
        spelling.decimals |= set(self.sheet.decimal)
        return spelling

    def parse(self, cells: pandas.Series) -> np.ndarray:
        """Returns a column's numbers, with NaN where a cell is empty, no number or in doubt."""
        if texts := texts_in(cells):
            own, separator = Spelling(texts.values()), self.sheet.separator
            numbers = {
                cell: self.spelling.settle(text, own, separator)
                if DOUBTFUL.fullmatch(text)
                else number_in(text)
                for cell, text in texts.items()
            }
            cells = cells.astype(object).map(lambda cell: numbers.get(cell, cell))
        if cells.dtype.kind in "mM":
            return np.full(len(cells), np.nan)
        return np.array(pandas.to_numeric(cells, errors="coerce").astype(float))

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column's numbers, with NaN where a cell is empty. Refuses any other cell."""
        numbers = self.parse(cells := self.cells(name))
        texts = cells[np.isnan(numbers)].dropna().map(lambda cell: tidy(str(cell)))
        if len(texts := texts[~texts.isin(["", "nan"])]):
            problem = "is not a number"
            if DOUBTFUL.fullmatch(texts.iloc[0]):
                problem = "could have decimals or thousands. Save the file with no thousands marks"
            self.refuse(cells.index.isin(texts.index), name, problem)
        self.refuse(np.abs(numbers) > np.finfo(np.float32).max, name, "is too large")
        return numbers

    def at(self, row: int) -> str:
        return f"data: {self.sheet.name}" + (f", row {row:,}" if row else "")

    def row_number(self, index: int) -> int:
        return int(self.frame.index[index]) + self.sheet.header_row + 1

    def title(self, name: str) -> str:
        return one_line(plain(self.sheet.header[self.found[name]]))

    def refuse(self, is_wrong: np.ndarray, name: str, problem: str) -> None:
        """Raises at the first row that is wrong, if there is one."""
        if is_wrong.any():
            cell = self.cells(name).iloc[first := int(is_wrong.argmax())]
            shown = "the cell" if pandas.isna(cell) else f"'{one_line(str(cell)):.60}'"
            more = f" {is_wrong.sum():,} rows are like that." if is_wrong.sum() > 1 else ""
            where = f"{self.at(self.row_number(first))}, column '{self.title(name)}'"
            raise InputError(f"{where}: {shown} {problem}.{more}")


def texts_in(cells: pandas.Series) -> dict[str, str]:
    """Returns each distinct cell that is text, with its tidy form."""
    distinct = () if cells.dtype.kind in "fiub" else cells.dropna().tolist()
    return {cell: tidy(cell) for cell in set(distinct) if isinstance(cell, str)}
