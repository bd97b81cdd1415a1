"""Reads named columns from a CSV file, as a spreadsheet or a historian saves one."""

import csv
import itertools
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import pandas

from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.spelling import NUMBER, Spelling
from ddpg_lightning.text import did_you_mean, nearest, one_line

SEPARATORS = ",;\t|"
HEAD_BYTES, HEAD_LINES, LONGEST_LINE = 2**16, 200, 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
IN_DOUBT = "could have decimals or thousands"
NO_READING = {"#n/a", "nan", "na", "null", "bad"}
TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean):?\s*", re.IGNORECASE)


def plain(name: str) -> str:
    """We write an apostrophe before a name that a spreadsheet would take for a formula."""
    return " ".join(name.split()).removeprefix("'")


class Table:
    """`names` gives the file's name of each column of ours. Empty rows are left out."""

    def __init__(
        self, path: Path, names: Mapping[str, str], needed: Sequence[str], labels: Sequence[str]
    ) -> None:
        """`labels` are read as text."""
        self.path, self.names = path, names
        try:
            with path.open("rb") as raw:
                match = charset_normalizer.from_bytes(
                    raw.read(HEAD_BYTES), cp_isolation=ENCODINGS
                ).best()
            with path.open(encoding=match.encoding if match else "utf_8", errors="replace") as file:
                head = self.find_header(file, needed)
                frame = self.read_rows(file, head, labels)
        except OSError as error:
            raise InputError(f"data: cannot read {path}: {error.strerror}") from None
        self.numeric = [self.places[name] for name in needed if name not in labels]
        spare = frame.pop(len(self.header))
        frame = self.without_captions(frame.dropna(how="all"))
        self.frame, self.lines = frame, frame.index.to_numpy() + self.header_line + 1
        if len(long := spare.dropna()):
            raise self.too_long(int(long.index[0]) + self.header_line + 1)

    def without_captions(self, frame: Any) -> Any:
        """A row of units may follow the header, and one of totals may close the table."""
        if len(frame):
            first = [str(cell).strip() for cell in frame.iloc[0][self.numeric].dropna()]
            has_number = any(map(NUMBER.fullmatch, first))
            frame = (
                frame if has_number or NO_READING & set(map(str.lower, first)) else frame.iloc[1:]
            )
        while len(frame) and any(
            TOTAL.fullmatch(str(cell)) for cell in frame.iloc[-1].dropna().iloc[:1]
        ):
            frame = frame.iloc[:-1]
        return frame

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def find_header(self, file: IO[str], needed: Sequence[str]) -> list[str]:
        """The line and the separator that give the most of our names. Returns the lines after."""
        lines = [
            line.lstrip("\ufeff")
            for line in itertools.islice(iter(lambda: file.readline(LONGEST_LINE), ""), HEAD_LINES)
        ]
        wanted = {plain(self.names[name]).casefold() for name in needed}
        splits = [
            (number, separator, [plain(cell) for cell in cells_of(line, separator)])
            for number, line in enumerate(lines, 1)
            for separator in SEPARATORS
        ]
        if not any(map(str.strip, lines)):
            raise InputError(f"data: {self.path} is empty")
        if lines[0].startswith("PK\x03\x04"):
            raise InputError(f"data: {self.path} is a workbook or an archive. Save it as CSV.")
        self.header_line, self.separator, self.header = max(
            splits,
            key=lambda each: (
                len(wanted & set(map(str.casefold, each[2]))),
                len(each[2]),
                -each[0],
            ),
        )
        self.places = {
            name: place for name in self.names if (place := self.place_of(name)) is not None
        }
        if missing := [name for name in needed if name not in self.places]:
            name, others = (
                missing[0],
                [
                    each
                    for place, each in enumerate(self.header)
                    if each and place not in self.places.values()
                ],
            )
            hint = (
                did_you_mean(nearest(self.names[name], others))
                or f" It has {one_line(', '.join(self.header)):.300}."
            )
            raise InputError(
                f"{self.at(self.header_line)}: there is no column '{self.names[name]}'.{hint} "
                f"Give its name under data.columns, as in {{'{name}': NAME}}."
            )
        return lines[self.header_line :]

    def place_of(self, name: str) -> int | None:
        """A match in the same letter case comes first."""
        wanted, claimed = plain(self.names[name]), set(map(plain, self.names.values()))
        places = [place for place, each in enumerate(self.header) if each == wanted] or [
            place
            for place, each in enumerate(self.header)
            if each.casefold() == wanted.casefold() and each not in claimed
        ]
        if len(places) > 1:
            raise InputError(
                f"{self.at(self.header_line)}: {len(places)} columns are named '{wanted}'"
            )
        return places[0] if places else None

    def read_rows(self, file: IO[str], head: list[str], labels: Sequence[str]) -> Any:
        rows = [cells_of(line, self.separator) for line in head]
        self.sample = {
            name: [row[place].strip() for row in rows if place < len(row)]
            for name, place in self.places.items()
            if name not in labels
        }
        self.spelling = Spelling(itertools.chain(*self.sample.values()), self.separator)
        file.seek(0)
        for _ in range(self.header_line):
            file.readline(LONGEST_LINE)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
            warnings.simplefilter("error", pandas.errors.ParserWarning)
            try:
                return pandas.read_csv(
                    file,
                    sep=self.separator,
                    decimal="." if self.separator == "," else self.spelling.decimal,
                    names=range(len(self.header) + 1),  # one more, to catch a row that is too long
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values=[""],
                    dtype={self.places[name]: str for name in labels if name in self},
                )
            except pandas.errors.ParserWarning:
                raise self.too_long(self.header_line + 1) from None
            except ValueError as error:
                if line := re.search(r"fields in line (\d+)", str(error)):
                    raise self.too_long(self.header_line + int(line[1])) from None
                raise InputError(f"data: cannot read {self.path}: {error}".strip()) from None

    def at(self, line: int) -> str:
        return f"data: {self.path}, row {line:,}"

    def too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.at(line)}: it has more cells than the header. Numbers with "
            "decimal commas need quotes, or another separator."
        )

    def cells(self, name: str) -> Any:
        return self.frame[self.places[name]]

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a cell is empty."""
        cells = self.cells(name)
        if doubtful := self.spelling.first_doubtful(self.sample.get(name, [])):
            spelt = [doubtful, str(float(doubtful.replace(",", ".")))]  # pandas may have read it
            self.refuse(cells.astype(str).str.strip().isin(spelt).to_numpy(), name, IN_DOUBT)
        if cells.dtype.kind not in "fiub":
            cells, is_wrong, is_doubtful = self.spelling.read(cells)
            self.refuse(is_wrong.to_numpy(), name, "is not a number")
            self.refuse(is_doubtful.to_numpy(bool), name, IN_DOUBT)
        numbers: np.ndarray = cells.to_numpy(float)
        self.refuse(np.abs(numbers) > np.finfo(np.float32).max, name, "is too large")
        return numbers

    def refuse(self, is_wrong: np.ndarray, name: str, problem: str) -> None:
        """At the first row that is wrong."""
        if is_wrong.any():
            row = int(is_wrong.argmax())
            cell = self.cells(name).iloc[row]
            shown = "the cell" if pandas.isna(cell) else f"'{one_line(str(cell)):.60}'"
            more = f" {is_wrong.sum():,} rows are like that." if is_wrong.sum() > 1 else ""
            column = one_line(self.header[self.places[name]])
            raise InputError(
                f"{self.at(self.lines[row])}, column '{column}': {shown} {problem}.{more}"
            )


def cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # no line of text
        return []
