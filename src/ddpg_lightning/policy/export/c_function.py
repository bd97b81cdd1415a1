"""The types, literals and function bodies that a C file is written with."""

import json
import math
import re
import textwrap
from typing import Any

import numpy as np

from ddpg_lightning.envs.spaces.actions import BoxActions
from ddpg_lightning.policy.policy import Policy


def observation_type(policy: Policy) -> str:
    return "double" if policy.observations.needs_float64 else "float"


def observation_size(policy: Policy) -> int:
    return sum(math.prod(leaf.shape or ()) for _, leaf in policy.observations.leaves)


def action_type(policy: Policy) -> str:
    dtype = policy.actions.dtype
    return "long" if dtype.kind != "f" else "double" if dtype == np.float64 else "float"


def uses_double(policy: Policy) -> bool:
    has_box = any(isinstance(part.adapter, BoxActions) for part in policy.actions.parts)
    return policy.observations.needs_float64 or (has_box and action_type(policy) != "float")


def commented(text: str) -> str:
    """Escapes text, so that it can neither end a C comment nor form a trigraph."""
    return re.sub(
        r"\*(?=/)|(?<=/)\*|\?", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text)[1:-1]
    )


def literal(number: Any, c_type: str) -> str:
    if c_type == "long":
        return f"{int(number)}L"
    return f"{np.float32(number)!s}f" if c_type == "float" else repr(float(number))


class Function:
    """The body of one function after another, and the constants that they use."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.constants: list[str] = []
        self.arrays: list[str] = []
        self.lines: list[str] = []
        self.masks: dict[str, str] = {}

    def type_name(self, c_type: str) -> str:
        """Returns a type's name in the file. A double has an alias that a macro can make float."""
        return f"{self.prefix}_wide_t" if c_type == "double" else c_type

    def constant(self, values: np.ndarray, c_type: str = "float") -> str:
        name = f"constant{len(self.constants)}"
        numbers = ", ".join(literal(number, c_type) for number in values.ravel())
        listed = textwrap.indent(textwrap.fill(numbers, 96, break_on_hyphens=False), "    ")
        declared = f"static const {self.type_name(c_type)} {name}[{values.size}]"
        self.constants.append(f"{declared} = {{\n{listed}\n}};")
        return name

    def exponent_mask(self, c_type: str) -> str:
        """The constant {1, 2}, which between them have each bit of the type's exponent set."""
        if c_type not in self.masks:
            self.masks[c_type] = self.constant(np.array([1, 2]), c_type)
        return self.masks[c_type]

    def array(self, size: int, c_type: str = "float") -> str:
        self.arrays.append(f"{self.type_name(c_type)} x{len(self.arrays)}[{size}];")
        return f"x{len(self.arrays) - 1}"

    def each(self, count: int, statement: str) -> None:
        self.lines.append(f"for (i = 0; i < {count}; i++) {statement}")

    def finish(self, result: str) -> str:
        """Gives the body so far, and begins the next."""
        counter = ["int i;", ""] * any("for (i" in line for line in self.lines)
        lines = [*self.arrays, *counter, *self.lines, f"return {result};"]
        self.arrays, self.lines = [], []
        return textwrap.indent("\n".join(lines), "    ")


def refuse_unless_finite(function: Function, x: str, size: int, c_type: str = "float") -> None:
    function.lines.append(f"if ({is_not_finite(function, x, size, c_type)}) return 1;")


def is_not_finite(function: Function, x: str, size: int, c_type: str) -> str:
    mask = function.exponent_mask(c_type)
    return f"has_nan_or_inf({x}, {size}, {mask}, sizeof *{mask})"


def clipping(x: str, low: str, high: str) -> str:
    return f"{x} = {x} < {low} ? {low} : {x} > {high} ? {high} : {x};"
