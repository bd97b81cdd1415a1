"""A policy as one C file that depends on nothing."""

import math
import re
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.envs.spaces.actions import BoxActions, ChoiceActions, DiscreteActions, Part
from ddpg_lightning.envs.spaces.masks import LEAST_ALLOWED
from ddpg_lightning.envs.spaces.observations import component_labels, is_choice, option_counts
from ddpg_lightning.policy.export.c_function import (
    Function,
    action_type,
    clipping,
    commented,
    literal,
    observation_size,
    observation_type,
    refuse_unless_finite,
    uses_double,
)
from ddpg_lightning.policy.export.c_guard import guard_action, guard_function
from ddpg_lightning.policy.export.description import (
    CAN_OVERFLOW,
    input_names,
    ranges_seen,
)
from ddpg_lightning.policy.operations import Operation, widths
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.text import distinct_names
from ddpg_lightning.versions import VERSIONS

SIGNS = {"add": "+", "multiply": "*"}
# How the file fared in the parity check with float in place of double.
FloatCheck = Literal["passed", "failed", "unchecked"]


def prefix_of(file_stem: str) -> str:
    """The file's name begins each of its public names, so that two policies link together."""
    name = re.sub(r"\W+", "_", file_stem, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def policy_to_c(policy: Policy, prefix: str, in_float: FloatCheck) -> str:
    function = Function(prefix)
    real = function.type_name(observation_type(policy))
    names, guard = {"prefix": prefix, "PREFIX": prefix.upper()}, policy.guard
    parts = {name: Template(part) for name, part in parts_of("guard.c").items() if guard}
    bodies = {"status_body": status_function(function, policy)}
    if guard:
        bodies["guard_body"] = guard_function(function, policy, guard)
        bodies["limit_body"] = limit_function(function, policy)
        bodies["rules"] = "".join(f"\n *   {commented(rule.text)}" for rule in guard.rules)
    of_guard = {
        f"guard_{name}": gap + parts[name].substitute(names | bodies) if guard else ""
        for name, gap in {"comment": "\n ", "declaration": "\n", "functions": "\n\n"}.items()
    }
    flat = flatten(function, policy)
    parameters = [f"const {prefix}_observation_t *observation", f"{prefix}_action_t *action"]
    notes, state_type = [" ".join(policy.cautions())], ""
    macros = action_macros(policy, prefix.upper())
    if images := policy.observations.images:
        macros.append(
            f"#define {prefix.upper()}_IMAGES_SIZE {reduce_images(function, policy, flat)}L"
        )
        parameters.insert(0, "const unsigned char *images")
        shapes = zip(input_names(policy)[-len(images) :], images, strict=True)
        notes.append("images has the bytes of these, one after another, each in row-major order:")
        notes += [f"  {name}, of shape {image.shape}" for name, image in shapes]
        notes += ["observation is not read, and may be 0."] * (not policy.observations.numbers)
    if policy.env.id == FITTED_PLANT:
        notes.append("One step is the time between two rows of its logs, whose units it uses.")
    if policy.mask:
        notes.append("action_mask is 1 for each allowed option, else 0. With none, it returns 1.")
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
        vector = run_actor(function, policy, flat)
    chosen = function.array(len(guard.low), action_type(policy)) if guard else "action"
    for part in policy.actions.parts:
        choose_action(function, policy, part, vector, chosen)
    if guard:
        guard_action(function, policy, guard, chosen)
    bodies["body"] = function.finish("0")

    wide_type = Template(parts_of("precision.c")[in_float]).substitute(names)
    return Template(resource("template.c")).substitute(
        names | bodies | of_guard,
        env=commented(policy.env.id),
        version=VERSIONS["export"],
        notes="".join(f"\n * {commented(note)}" for note in notes if note),
        observation_lines="\n".join(observation_lines(policy)),
        action_lines="\n".join(action_lines(policy)),
        macros="\n".join(macros),
        observation_size=observation_size(policy),
        action_size=len(policy.action_names),
        wide_type=f"{wide_type}\n\n" if uses_double(policy) else "",
        observation_type=real,
        action_type=function.type_name(action_type(policy)),
        state_type=state_type,
        parameters=", ".join(parameters),
        constants="\n".join(function.constants),
        routines=routines_called_in("".join(bodies[name] for name in ("status_body", "body"))),
    )


def status_function(function: Function, policy: Policy) -> str:
    """`Policy.statuses`."""
    flat = flatten(function, policy)
    size = policy.observations.numbers
    macro = function.prefix.upper()
    if policy.guard:
        unused = function.array(count := len(policy.guard.low), action_type(policy))
        function.each(count, f"{unused}[i] = 0;")
        function.lines.append(f"if (apply_guard(observation, {unused})) return {macro}_FALLBACK;")
    function.lines.append(f"(void){flat};")
    if policy.region:
        first = len(function.lines)
        x = run_network(function, policy, policy.region, flat, size) + "[i]"
        function.lines[first:] = [  # an overflow here only shows how far out it is
            line.replace("return 1;", f"return {macro}_UNFAMILIAR;")
            for line in function.lines[first:]
        ]
        is_outside = f"{x} < -1.0f || {x} > 1.0f"
        function.each(
            widths(policy.region, size)[-1], f"if ({is_outside}) return {macro}_UNFAMILIAR;"
        )
    return function.finish("0")


def limit_function(function: Function, policy: Policy) -> str:
    function.lines.append(f"(void){flatten(function, policy)};")
    if (c_type := action_type(policy)) != "long":
        refuse_unless_finite(function, "action", len(policy.action_names), c_type)
    function.lines.append("apply_guard(observation, action);")
    return function.finish("0")


def resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def parts_of(name: str) -> dict[str, str]:
    _, *parts = re.split(r"/\* part: (\w+) \*/\n", resource(name))
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


def routines_called_in(body: str) -> str:
    """Compilers warn of a routine that is never called."""
    called: list[str] = []
    for name, code in reversed(parts_of("routines.c").items()):  # each calls only earlier ones
        if re.search(rf"\b{name}\(", "".join([body, *called])):
            called.insert(0, code)
    return "\n\n".join(called)


def range_text(low: float, high: float, dtype: Any) -> str:
    """Returns a range as text, to a thousandth of its width however far from zero it lies."""
    if low == high:
        return f"always {np.dtype(dtype).type(low)!s}"
    shared_digits = math.ceil(math.log10(max(abs(low), abs(high)) / (high - low) + 1))
    digits = min(max(6, shared_digits + 3), 17)
    return f"{low:.{digits}g} to {high:.{digits}g}"


def observation_lines(policy: Policy) -> list[str]:
    ranges, places = ranges_seen(policy), list(policy.observations.labels().values())
    lines: list[str] = []
    for name, (_, leaf) in zip(input_names(policy), policy.observations.leaves, strict=False):
        for index in range(size := math.prod(leaf.shape or ())):
            given = dict(enumerate(policy.env.names)).get(len(lines))
            line = f" *   [{len(lines)}] {commented(given or component_labels(name, size)[index])}"
            if seen := ranges.get(name):
                line += f": {range_text(seen['low'][index], seen['high'][index], leaf.dtype)}"
            if policy.familiar and (place := places[len(lines)]) is not None:
                middle, scale = (each[place] for each in policy.familiar[0].arrays)
                familiar = range_text(middle - 1 / scale, middle + 1 / scale, leaf.dtype)
                line += f"; familiar within {familiar}"
            lines.append(line)
    return lines


def action_lines(policy: Policy) -> list[str]:
    limits = zip(
        policy.action_names, *policy.actions.limits()[:2], policy.actions.dtypes(), strict=True
    )
    return [
        f" *   [{index}] {commented(name)}: {range_text(low, high, dtype)}"
        for index, (name, low, high, dtype) in enumerate(limits)
    ]


def action_macros(policy: Policy, prefix: str) -> list[str]:
    """The limits as initialisers of arrays, and the index of each named action."""
    limits = [
        "{" + ", ".join(literal(number, action_type(policy)) for number in side) + "}"
        for side in policy.actions.limits()[:2]
    ]
    named = {index: name for index, name in enumerate(policy.env.action_names) if name}
    words = [re.sub(r"\W", "_", name, flags=re.ASCII).upper() for name in named.values()]
    macros = zip(distinct_names(["LOW", "HIGH", *words], ["SIZE"]), [*limits, *named], strict=True)
    return [f"#define {prefix}_ACTION_{word} {value}" for word, value in macros]


def flatten(function: Function, policy: Policy) -> str:
    real, size = observation_type(policy), policy.observations.size
    flat, read, written = function.array(size, real), 0, 0
    refuse_unless_finite(function, "observation", observation_size(policy), real)
    for _, leaf in policy.observations.leaves:
        if not is_choice(leaf):
            count = spaces.flatdim(leaf)
            function.each(count, f"{flat}[{written} + i] = observation[{read} + i];")
            read, written = read + count, written + count
            continue
        for count, start in zip(option_counts(leaf), np.ravel(leaf.start), strict=True):
            # A long, since an int may have 16 bits.
            is_option = f"observation[{read}] == ({function.type_name(real)})(i + {start}L)"
            function.each(count, f"{flat}[{written} + i] = {is_option};")
            function.each(count, f"if ({is_option}) break;")
            function.lines.append(f"if (i == {count}) return 1;")
            read, written = read + 1, written + count
    if mask := policy.mask:
        for options in mask.actions.options:
            first, count = mask.columns(size).start + options.start, options.stop - options.start
            function.each(count, f"if ({flat}[{first} + i] > 0.5f) break;")
            function.lines.append(f"if (i == {count}) return 1;")
    return flat


def reduce_images(function: Function, policy: Policy, flat: str) -> int:
    """`Image.reduced`, into the end of the flat observation. Gives the bytes that it reads."""
    read, written = 0, policy.observations.numbers
    for image in policy.observations.images:
        sizes = function.constant(np.array([*image.small[:0:-1], *image.full[2:0:-1]]), "long")
        function.each(
            image.size, f"{flat}[{written} + i] = cell_mean(images + {read}L, {sizes}, i);"
        )
        read, written = read + math.prod(image.shape), written + image.size
    return read


def run_actor(function: Function, policy: Policy, inputs: str) -> str:
    """`Policy.vectors`."""
    vector = run_network(function, policy, policy.operations, inputs, policy.input_size)
    if mask := policy.mask:
        x, least = f"{vector}[i]", literal(LEAST_ALLOWED, "float")
        is_allowed = f"{inputs}[{mask.columns(policy.input_size).start} + i] > 0.5f"
        masked = f"!({is_allowed}) ? -1.0f : {x} < {least} ? {least} : {x}"
        function.each(policy.actions.size, f"{x} = {masked};")
    return vector


def run_network(
    function: Function, policy: Policy, operations: Sequence[Operation], x: str, size: int
) -> str:
    sizes, inputs = widths(operations, size), []
    for index, operation in enumerate(operations):
        inputs.append(x)
        kind, source, (size, outputs) = operation.kind, operation.source, sizes[index : index + 2]
        if kind == "recall":
            x = inputs[source or 0]
            continue
        later = [each.source for each in operations[index + 1 :]]
        is_needed = any(x == value for n, value in enumerate(inputs) if n in later)
        is_needed |= kind in ("affine", "linear", "convolution", "append")
        y = function.array(outputs) if is_needed else x
        if source is None:
            apply(function, operation, x, size, y, observation_type(policy))
        elif kind == "append":
            function.each(sizes[source], f"{y}[i] = {inputs[source]}[i];")
            function.each(size, f"{y}[{sizes[source]} + i] = {x}[i];")
        else:
            function.each(size, f"{y}[i] = {inputs[source]}[i] {SIGNS[kind]} {x}[i];")
        # At once, since under fast-math the next activation may turn NaN into a number.
        if kind in CAN_OVERFLOW:
            refuse_unless_finite(function, y, outputs)
        x = y
    return x


def apply(function: Function, operation: Operation, x: str, size: int, y: str, real: str) -> None:
    kind, arrays, _ = operation
    if kind == "affine":
        centre, scale = (function.constant(array, real) for array in arrays)
        function.each(size, f"{y}[i] = (float)(({x}[i] - {centre}[i]) * {scale}[i]);")
    elif kind == "scale":
        gain, shift = map(function.constant, arrays)
        function.each(size, f"{y}[i] = {x}[i] * {gain}[i] + {shift}[i];")
    elif kind == "convolution":
        (inputs, filters), patches = arrays[0].shape, len(arrays[2])
        constants = ", ".join(map(function.constant, arrays, ("float", "float", "long")))
        function.lines.append(f"{kind}({x}, {inputs}, {constants}, {y}, {filters}, {patches});")
    elif kind in ("linear", "layer_norm", "rms_norm"):
        outputs = f", {len(arrays[1])}" if kind == "linear" else ""
        constants = ", ".join(map(function.constant, arrays))
        function.lines.append(f"{kind}({x}, {size}, {constants}, {y}{outputs});")
    else:
        routine = "squash" if kind == "tanh" else kind  # the name is libm's
        numbers = "".join(f", {literal(array[0], 'float')}" for array in arrays)
        function.each(size, f"{y}[i] = {routine}({x}[i]{numbers});")


def remember(function: Function, policy: Policy, flat: str) -> str:
    """`PolicyMemory.advance`."""
    size, inputs = policy.memory.frame_size, policy.input_size
    stacked = function.array(inputs, observation_type(policy))
    before, function.lines = function.lines, []
    if policy.memory.context_size:
        flat = frame(function, policy, flat)
    is_older = f"state->steps_left && i < {inputs - size}"
    function.each(
        inputs, f"{stacked}[i] = {is_older} ? state->stacked[i + {size}] : {flat}[i % {size}];"
    )
    vector = run_actor(function, policy, stacked)
    function.each(inputs, f"state->stacked[i] = {stacked}[i];")
    if (moves := policy.memory.moves) is not None:
        x, count = f"{vector}[i]", policy.actions.size
        function.each(count, f"{x} = state->held[i] + {function.constant(moves)}[i] * {x};")
        function.each(count, clipping(x, "-1.0f", "1.0f"))
    function.each(policy.actions.size, f"state->held[i] = {vector}[i];")
    function.lines.append(f"state->steps_left = {policy.config.action_repeat};")
    deciding = [f"    {line}" for line in function.lines]
    holding = ["if (state->steps_left > 1) {", "    state->steps_left--;", "} else {"]
    function.lines = [*before, *holding, *deciding, "}"]
    return "state->held"


def frame(function: Function, policy: Policy, flat: str) -> str:
    """`PolicyMemory.frame`."""
    memory, adapter, real = policy.memory, policy.actions, observation_type(policy)
    x, count = function.array(memory.frame_size, real), len(memory.pairs)
    for index, (measured, wanted) in enumerate(memory.pairs):
        function.lines.append(f"{x}[{index}] = {flat}[{wanted}] - {flat}[{measured}];")
    if count:
        integral = f"{x}[{count} + i]"
        bound = f"{function.constant(memory.integral_bounds, real)}[i]"
        earlier = f"state->stacked[{memory.input_size - memory.frame_size + count} + i]"
        function.each(count, f"{integral} = {earlier} + {x}[i];")
        function.each(count, clipping(integral, f"-{bound}", bound))
    if memory.sees_action and isinstance(adapter, ChoiceActions):
        for options in adapter.options:
            size, last = options.stop - options.start, f"{x}[{2 * count + options.start} + i]"
            is_chosen = f"i == largest(state->held + {options.start}, {size})"
            function.each(size, f"{last} = !state->steps_left ? 0 : {is_chosen} ? 1 : -1;")
    elif memory.sees_action:
        switch = "!state->steps_left ? 0 : state->held[i] > 0 ? 1 : -1"
        last = switch if isinstance(adapter, DiscreteActions) else "state->held[i]"
        function.each(adapter.size, f"{x}[{2 * count} + i] = {last};")
    function.each(policy.observations.size, f"{x}[{memory.context_size} + i] = {flat}[i];")
    return x


def choose_action(function: Function, policy: Policy, part: Part, vector: str, action: str) -> None:
    adapter = part.adapter
    if part.columns.start:
        vector = f"({vector} + {part.columns.start})"
        action = f"({action} + {part.components.start})"
    cast = "" if action_type(policy) == "long" else f"({function.prefix}_action_t)"
    if isinstance(adapter, ChoiceActions):
        for index, (options, start) in enumerate(zip(adapter.options, adapter.starts, strict=True)):
            choice = f"largest({vector} + {options.start}, {options.stop - options.start})"
            function.lines.append(f"{action}[{index}] = {cast}({start}L + {choice});")
    elif isinstance(adapter, BoxActions):
        real = "float" if action_type(policy) == "float" else "double"
        arrays = adapter.half_range, adapter.middle, adapter.low, adapter.high
        half, middle, low, high = (f"{function.constant(array, real)}[i]" for array in arrays)
        x = function.array(adapter.size, real) + "[i]"
        function.each(adapter.size, f"{x} = {vector}[i] * {half} + {middle};")
        function.each(adapter.size, clipping(x, low, high))
        floored = f"{cast}((long){low} + (long)({x} - {low}))"
        function.each(adapter.size, f"{action}[i] = {floored if adapter.is_integer else x};")
    else:
        function.each(adapter.size, f"{action}[i] = {cast}({vector}[i] > 0);")
