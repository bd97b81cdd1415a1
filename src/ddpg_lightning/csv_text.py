"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(never_a_formula, row) for row in rows)
    return text.getvalue()


def never_a_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def distinct_names(names: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
    """A name that is taken already gets an underscore at its end."""
    used = dict.fromkeys(taken)
    for name in names:
        while name in used:
            name += "_"
        used[name] = None
    return list(used)[len(taken) :]
