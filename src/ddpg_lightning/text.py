"""Text made fit for a message, a column's name or a shell."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import PurePath

# difflib's ratio, below which a suggestion misleads more often than it helps.
CLOSE_ENOUGH = 0.66


def one_line(text: str) -> str:
    """`text` with line breaks, terminal codes and other control characters spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def readable(number: float, digits: int = 5, sign: str = "") -> str:
    """Returns a number to `digits` significant digits, but a large one in full: 1,250,000."""
    is_large = 10**digits - 0.5 <= abs(number) < 1e12
    return format(number, f"{sign}z,.0f" if is_large else f"{sign}z,.{digits}g")


def by_percent(difference: float, reference: float) -> str:
    """Returns ", by 17%" for a difference of that share of the reference's size, if it has one."""
    return f", by {readable(100 * abs(difference / reference), 2)}%" if reference else ""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def distinct_names(names: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
    """A name that is taken already gets an underscore at its end."""
    used = dict.fromkeys(taken)
    for name in names:
        while name in used:
            name += "_"
        used[name] = None
    return list(used)[len(taken) :]


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` misspells or begins, if there is one."""
    valid, lower = sorted(valid), name.lower()
    lowered = [each.lower() for each in valid]
    begun = [each for each in lowered if len(name) > 2 and each.startswith(lower)]
    close = difflib.get_close_matches(lower, lowered, n=1, cutoff=CLOSE_ENOUGH) or begun
    alike = [each for each in valid if close and each.lower() == close[0]]
    return max(alike, key=lambda each: each[0] == name[0], default=None)


def did_you_mean(suggestion: str | None) -> str:
    """A sentence to append, or nothing."""
    return f" Did you mean '{suggestion}'?" if suggestion else ""


def shell_command(*words: str | PurePath) -> str:
    """Words that can be pasted into this system's shell."""
    # A path that begins with a dash would be read as a flag.
    texts = [
        f"./{word}" if isinstance(word, PurePath) and str(word).startswith("-") else str(word)
        for word in words
    ]
    return " ".join(map(windows_word, texts)) if sys.platform == "win32" else shlex.join(texts)


def windows_word(word: str) -> str:
    """Quotes a word for cmd and PowerShell, or only for PowerShell if double quotes expand it."""
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    if re.search(r"""[$`"%!“”„]|\\$""", word):
        return "'" + re.sub(r"(['‘’‚‛])", r"\1\1", word) + "'"
    return f'"{word}"'


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def signed_interval(ends: Sequence[float]) -> str:
    """Returns an interval of a difference, as in `[-0.5, +2]`."""
    return f"[{', '.join(readable(each, 4, '+') for each in ends)}]"
