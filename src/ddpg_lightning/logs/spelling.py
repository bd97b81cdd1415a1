"""Numbers as spreadsheets spell them, where a comma or a point may mark decimals or thousands."""

import math
import re
from collections.abc import Iterable

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
DOUBTFUL = re.compile(r"[-+]?[1-9]\d?\d?([.,])\d{3}")
GROUPED = re.compile(r"[-+]?[1-9]\d?\d?([.,])\d{3}((\1\d{3})+|(\1\d{3})*(?!\1)[.,]\d*)")
SPACING = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")
SIGNS = str.maketrans("−–－．，", "---.,")
WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "": math.nan, "nan": math.nan}
OTHER = {".": ",", ",": "."}


def tidy(cell: str) -> str:
    """Returns a cell with no spaces between its digits, and any minus sign plain and in front."""
    text = SPACING.sub("", cell.strip().lower().translate(SIGNS))
    return f"-{text.strip('()-')}" if ACCOUNTING.fullmatch(text) else text


def number_in(cell: str) -> float | None:
    """Returns a tidy cell's number, or None. A lone comma or point marks decimals."""
    grouped = GROUPED.fullmatch(cell)
    text = (cell.replace(grouped[1], "") if grouped else cell).replace(",", ".")
    return float(text) if NUMBER.fullmatch(text) else WORDS.get(text)


class Spelling:
    """What some tidy cells show for certain: the marks for decimals, and those for thousands."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.decimals: set[str] = set()
        self.thousands: set[str] = set()
        self.whole_digits = 0  # the most in a whole number
        for cell in cells:
            if grouped := GROUPED.fullmatch(cell):
                self.thousands.add(grouped[1])
                self.decimals.add(OTHER[grouped[1]])
            elif NUMBER.fullmatch(cell.replace(",", ".")) and not DOUBTFUL.fullmatch(cell):
                self.decimals |= OTHER.keys() & cell
                if (digits := cell.lstrip("+-")).isdigit():
                    self.whole_digits = max(self.whole_digits, len(digits))

    def settle(self, cell: str, column: "Spelling", separator: str) -> float | None:
        """Returns the number in a cell such as 1.250, or None if it could be read two ways."""
        mark, decimals = cell[-4], column.decimals or self.decimals
        is_beside_hundreds = column.whole_digits == 3 and self.decimals == {OTHER[mark]}
        if mark in self.thousands or is_beside_hundreds:
            return None if mark in decimals else float(cell.replace(mark, ""))
        # With no other evidence, the separator tells: a semicolon means that the comma is taken.
        is_usual = mark == ("," if separator == ";" else ".")
        is_plain = is_usual and (separator == "," or not column.whole_digits)
        return number_in(cell) if mark in decimals or (is_plain and not decimals) else None
