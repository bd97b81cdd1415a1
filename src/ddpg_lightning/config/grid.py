"""Reading `--seeds` and `--grid`."""

import itertools
import math
import re
from collections.abc import Sequence

from ddpg_lightning.errors import InputError

MOST_RUNS = 100_000
_LARGEST_SEED = 2**32 - 1
_SEED_RANGE = re.compile(r"\s*([0-9]{1,20})(?:-([0-9]{1,20}))?\s*")
# Quoted text is one token, so that a comma in it stays there.
_TOKEN = re.compile(r"""(?<!\w)(?:"(?:\\.|[^"\\])*"|'[^']*')|.""", re.DOTALL)

GridPoint = dict[str, str]


def parse_seeds(text: str, flag: str = "--seeds") -> list[int]:
    seeds: set[int] = set()
    for part in text.split(","):
        match = _SEED_RANGE.fullmatch(part)
        if not match:
            raise InputError(f"{flag} takes seeds such as 0-9 or 0,3,5-7, not {text!r}.")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise InputError(f"{flag}: the range {part} runs backwards.")
        if last > _LARGEST_SEED:
            raise InputError(f"{flag}: the largest seed is {_LARGEST_SEED}, not {last}.")
        if len(seeds) + last - first >= MOST_RUNS:
            raise InputError(f"{flag} names more than {MOST_RUNS:,} seeds.")
        seeds.update(range(first, last + 1))
    return sorted(seeds)


def split_values(text: str) -> list[str]:
    """Split at the commas outside brackets and quotes: `[64,64],[128]` is two values."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    return [value.strip() for value in values]


def grid_points(axes: Sequence[str]) -> list[GridPoint]:
    """Every combination of the `key=a,b` axes; one empty point if there are none."""
    values_by_key: dict[str, list[str]] = {}
    for axis in axes:
        key, equals, text = axis.partition("=")
        key, values = key.strip(), split_values(text)
        if not key or not equals or not all(values):
            raise InputError(f"--grid takes key=a,b with no empty value, not {axis!r}.")
        if key in values_by_key:
            raise InputError(f"--grid names {key} twice. List its values once: {key}=a,b")
        values_by_key[key] = values
    if math.prod(map(len, values_by_key.values())) > MOST_RUNS:
        raise InputError(f"--grid has more than {MOST_RUNS:,} combinations.")
    combinations = itertools.product(*values_by_key.values())
    return [dict(zip(values_by_key, values, strict=True)) for values in combinations]
