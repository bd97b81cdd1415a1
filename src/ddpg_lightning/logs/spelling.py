"""Numbers as spreadsheets spell them, where a comma or a point may mark decimals or thousands."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas

NUMBER = re.compile(r"[-+−]?[\d.,\s]*\d[.,]?([eE][-+]?\d+)?")
DOUBTFUL = re.compile(r"[-+]?[1-9]\d?\d?[.,]\d\d\d")
# A space between groups of digits, or one mark where the other follows.
GROUPING = r"(?<=\d)(?:[\s'’](?=\d{3})|,(?=(?:\d{3},)*\d{3}\.)|\.(?=(?:\d{3}\.)*\d{3},))"
FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class Spelling:
    """A file's, from a sample of its cells."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        marked = [cell for cell in cells if re.fullmatch(r"[-+]?\d*[.,]\d+", cell)]
        self.separator = separator
        self.sure_marks = {mark_in(cell) for cell in marked if not DOUBTFUL.fullmatch(cell)}
        # A semicolon stands between cells where the comma is taken.
        is_taken = separator == ";" and not self.sure_marks and "," in map(mark_in, marked)
        self.decimal = "," if is_taken or self.sure_marks == {","} else "."

    def first_doubtful(self, column: Sequence[str]) -> str | None:
        """As 1.250 is beside 990 or 0,5, where nothing else shows that the point marks decimals."""
        has_whole = any(re.fullmatch(r"[-+]?\d\d+", cell) for cell in column)
        for cell in filter(DOUBTFUL.fullmatch, column):
            mark = mark_in(cell)
            is_odd = self.sure_marks or (has_whole and (self.separator, mark) != (",", "."))
            if is_odd and mark not in self.sure_marks:
                return cell
        return None

    def read(self, cells: Any) -> tuple[Any, Any, Any]:
        """A column that holds text: its numbers, the cells that are none, and those in doubt."""
        texts = cells.astype("string[python]").str.strip().str.lower().replace(FLAGS)
        texts = texts.replace("", None).str.replace("−", "-").str.replace(GROUPING, "", regex=True)
        numbers = pandas.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
        other_mark = "." if self.decimal == "," else ","
        is_doubtful = texts.str.fullmatch(DOUBTFUL) & texts.str.contains(other_mark, regex=False)
        is_doubtful &= cells.map(lambda cell: isinstance(cell, str))  # pandas has read the others
        is_doubtful &= other_mark not in self.sure_marks
        return numbers, numbers.isna() & texts.notna(), is_doubtful.fillna(False)


def mark_in(cell: str) -> str:
    return "," if "," in cell else "."
