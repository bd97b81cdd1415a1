"""A policy as one C file that depends on nothing."""

import json
import math
import re
import textwrap
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.actions import BoxActions, ChoiceActions
from ddpg_lightning.envs.spaces.observations import option_counts
from ddpg_lightning.policy.export.description import (
    deployment_note,
    input_names,
    is_choice,
    ranges_seen,
)
from ddpg_lightning.policy.operations import Operation
from ddpg_lightning.policy.policy import Policy

ELEMENTWISE = {"relu": "relu", "hardswish": "hardswish", "tanh": "squash"}


def prefix_of(file_stem: str) -> str:
    """The file's name begins each of its public names, so that two policies link together."""
    name = re.sub(r"\W+", "_", file_stem, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def observation_type(policy: Policy) -> str:
    return "double" if policy.observations.needs_float64 else "float"


def action_type(policy: Policy) -> str:
    dtype = policy.action_space.dtype
    return "long" if dtype.kind != "f" else "double" if dtype == np.float64 else "float"


def commented(text: str) -> str:
    """Users' text can neither end a comment nor form a trigraph."""
    return re.sub(r"[*?]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text)[1:-1])


def literal(number: Any, c_type: str) -> str:
    return f"{np.float32(number)!s}f" if c_type == "float" else repr(float(number))


class Function:
    """The body of `act`, with the constants and the arrays that it uses."""

    def __init__(self) -> None:
        self.constants: list[str] = []
        self.arrays: list[str] = []
        self.lines: list[str] = []

    def constant(self, values: np.ndarray, c_type: str = "float") -> str:
        name = f"constant{len(self.constants)}"
        numbers = ", ".join(literal(number, c_type) for number in values.ravel())
        listed = textwrap.indent(textwrap.fill(numbers, 96, break_on_hyphens=False), "    ")
        self.constants.append(f"static const {c_type} {name}[{values.size}] = {{\n{listed}\n}};")
        return name

    def array(self, size: int, c_type: str = "float") -> str:
        self.arrays.append(f"{c_type} x{len(self.arrays)}[{size}];")
        return f"x{len(self.arrays) - 1}"

    def each(self, count: int, statement: str) -> None:
        self.lines.append(f"for (i = 0; i < {count}; i++) {statement}")


def policy_to_c(policy: Policy, prefix: str) -> str:
    function, real = Function(), observation_type(policy)
    flat = flatten(function, policy)
    parameters = [f"const {prefix}_observation_t *observation", f"{prefix}_action_t *action"]
    notes, state_type = [deployment_note(policy)], ""
    if policy.state_size:
        vector = remember(function, policy, flat)
        parameters.insert(0, f"{prefix}_state_t *state")
        notes.append(
            "Call it at every step, with a state that is all zeros when an episode begins."
        )
        state_type = (
            f"typedef struct {{\n    int steps_left;\n    float held[{policy.actions.size}];\n"
            f"    {real} stacked[{policy.input_size}];\n}} {prefix}_state_t;\n"
        )
    else:
        vector = run_network(function, policy, flat)
    choose_action(function, policy, vector)

    body = "\n".join([*function.arrays, "int i;", "", *function.lines])
    return Template(resource("template.c")).substitute(
        env=commented(policy.env.id),
        prefix=prefix,
        PREFIX=prefix.upper(),
        notes="".join(f"\n * {commented(note)}" for note in notes if note),
        observation_lines="\n".join(observation_lines(policy)),
        observation_size=sum(math.prod(leaf.shape or ()) for _, leaf in policy.observations.leaves),
        action_size=math.prod(policy.action_space.shape),
        observation_type=real,
        action_type=action_type(policy),
        state_type=state_type,
        parameters=", ".join(parameters),
        constants="\n".join(function.constants),
        routines=routines_called_in(body),
        body=textwrap.indent(body, "    "),
    )


def resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def routines_called_in(body: str) -> str:
    """Compilers warn of a routine that is never called."""
    _, *parts = re.split(r"/\* routine: (\w+) \*/\n", resource("routines.c"))
    named = zip(parts[::2], parts[1::2], strict=True)
    return "\n\n".join(code.strip() for name, code in named if f"{name}(" in body)


def observation_lines(policy: Policy) -> list[str]:
    ranges = ranges_seen(policy)
    lines: list[str] = []
    for name, (_, leaf) in zip(input_names(policy), policy.observations.leaves, strict=True):
        for index in range(size := math.prod(leaf.shape or ())):
            line = f" *   [{len(lines)}] {commented(name)}" + (f"[{index}]" if size > 1 else "")
            if seen := ranges.get(name):
                line += f": {seen['low'][index]:.6g} to {seen['high'][index]:.6g}"
            lines.append(line)
    return lines


def flatten(function: Function, policy: Policy) -> str:
    real, size = observation_type(policy), policy.observations.size
    flat, read, written = function.array(size, real), 0, 0
    for _, leaf in policy.observations.leaves:
        if not is_choice(leaf):
            count = spaces.flatdim(leaf)
            function.each(count, f"{flat}[{written} + i] = observation[{read} + i];")
            read, written = read + count, written + count
            continue
        for count, start in zip(option_counts(leaf), np.ravel(leaf.start), strict=True):
            is_option = f"observation[{read}] == ({real})(i + {start})"
            function.each(count, f"{flat}[{written} + i] = {is_option};")
            function.each(count, f"if ({is_option}) break;")
            function.lines.append(f"if (i == {count}) return 1;")
            read, written = read + 1, written + count
    refuse_unless_finite(function, flat, size)
    return flat


def refuse_unless_finite(function: Function, x: str, size: int) -> None:
    function.each(size, f"if ({x}[i] - {x}[i] != 0) return 1; /* NaN or infinite */")


def run_network(function: Function, policy: Policy, x: str) -> str:
    size, inputs = policy.input_size, []
    appended = {operation.source for operation in policy.operations}
    for index, operation in enumerate(policy.operations):
        inputs.append((x, size))
        if operation.source is not None:
            (first, first_size), y = inputs[operation.source], x
            x = function.array(size := first_size + size)
            function.each(first_size, f"{x}[i] = {first}[i];")
            function.each(size - first_size, f"{x}[{first_size} + i] = {y}[i];")
        else:
            x, size = apply(function, operation, x, size, policy, in_place=index not in appended)
    refuse_unless_finite(function, x, size)
    return x


def apply(
    function: Function, operation: Operation, x: str, size: int, policy: Policy, in_place: bool
) -> tuple[str, int]:
    kind, arrays, _ = operation
    outputs = len(arrays[1]) if kind == "linear" else size
    y = x if in_place and kind not in ("affine", "linear") else function.array(outputs)
    if kind in ELEMENTWISE:
        function.each(size, f"{y}[i] = {ELEMENTWISE[kind]}({x}[i]);")
    elif kind == "affine":
        centre, scale = (function.constant(array, observation_type(policy)) for array in arrays)
        function.each(size, f"{y}[i] = (float)(({x}[i] - {centre}[i]) * {scale}[i]);")
    else:
        first, second = map(function.constant, arrays[:2])
        rest = f"{y}, {outputs}" if kind == "linear" else f"{literal(arrays[2][0], 'float')}, {y}"
        function.lines.append(f"{kind}({x}, {size}, {first}, {second}, {rest});")
    return y, outputs


def remember(function: Function, policy: Policy, flat: str) -> str:
    """`Policy.advance`."""
    size, inputs = policy.observations.size, policy.input_size
    stacked = function.array(inputs, observation_type(policy))
    before, function.lines = function.lines, []
    is_older = f"state->steps_left && i < {inputs - size}"
    function.each(
        inputs, f"{stacked}[i] = {is_older} ? state->stacked[i + {size}] : {flat}[i % {size}];"
    )
    vector = run_network(function, policy, stacked)
    function.each(inputs, f"state->stacked[i] = {stacked}[i];")
    function.each(policy.actions.size, f"state->held[i] = {vector}[i];")
    function.lines.append(f"state->steps_left = {policy.pace.action_repeat};")
    deciding = [f"    {line}" for line in function.lines]
    holding = ["if (state->steps_left > 1) {", "    state->steps_left--;", "} else {"]
    function.lines = [*before, *holding, *deciding, "}"]
    return "state->held"


def choose_action(function: Function, policy: Policy, vector: str) -> None:
    adapter = policy.actions
    if isinstance(adapter, ChoiceActions):
        for index, (options, start) in enumerate(zip(adapter.options, adapter.starts, strict=True)):
            choice = f"largest({vector} + {options.start}, {options.stop - options.start})"
            function.lines.append(f"action[{index}] = {start}L + {choice};")
    elif isinstance(adapter, BoxActions):
        real = "float" if action_type(policy) == "float" else "double"
        arrays = adapter.half_range, adapter.middle, adapter.low, adapter.high
        half, middle, low, high = (f"{function.constant(array, real)}[i]" for array in arrays)
        x = function.array(adapter.size, real) + "[i]"
        function.each(adapter.size, f"{x} = {vector}[i] * {half} + {middle};")
        function.each(adapter.size, f"{x} = {x} < {low} ? {low} : {x} > {high} ? {high} : {x};")
        floored = f"(long){low} + (long)({x} - {low})"
        function.each(adapter.size, f"action[i] = {floored if adapter.is_integer else x};")
    else:
        function.each(adapter.size, f"action[i] = {vector}[i] > 0;")
