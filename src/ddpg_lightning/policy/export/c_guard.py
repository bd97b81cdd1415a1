"""A policy's guard in C."""

import numpy as np

from ddpg_lightning.config.conditions import COMPARISONS, CONNECTIVES, Tree
from ddpg_lightning.envs.spaces.actions import BoxActions, ChoiceActions
from ddpg_lightning.policy.export.c_function import (
    Function,
    action_type,
    commented,
    is_not_finite,
    literal,
    observation_type,
)
from ddpg_lightning.policy.guard import Guard, rounded_up
from ddpg_lightning.policy.policy import Policy

FORMS = {
    "abs": "{0} < 0 ? -{0} : {0}",
    "square": "{0} * {0}",
    "and": "({} && {})",
    "or": "({} || {})",
}


def guard_function(function: Function, policy: Policy, guard: Guard) -> str:
    """The body of `apply_guard`, which limits `action` in place and says whether to fall back."""
    c_type, size = action_type(policy), len(guard.low)
    low, high = function.array(size, c_type), function.array(size, c_type)
    function.arrays.append("int falls_back = 0;")
    function.lines.append("(void)observation;")
    for array, ends in (low, guard.low), (high, guard.high):
        function.each(size, f"{array}[i] = {function.constant(ends, c_type)}[i];")
    for rule in guard.rules:
        function.lines.append(f"/* {commented(rule.text)} */")
        holds = expression(function, rule.condition, guard, observation_type(policy))
        then = ["falls_back = 1;"] * rule.is_fallback
        for array, sign, ends, own in (
            (low, "<", rule.low, guard.low),
            (high, ">", rule.high, guard.high),
        ):
            for index in np.flatnonzero(ends != own):
                x, limit = f"{array}[{index}]", limit_literal(function, ends[index], sign, c_type)
                then.append(f"if ({x} {sign} {limit}) {x} = {limit};")
        function.lines += [f"if ({holds}) {{", *(f"    {line}" for line in then), "}"]
    function.each(size, f"if (action[i] < {low}[i]) action[i] = {low}[i];")
    function.each(size, f"if (action[i] > {high}[i]) action[i] = {high}[i];")
    return function.finish("falls_back")


def limit_literal(function: Function, limit: float, sign: str, c_type: str) -> str:
    """Returns a limit in C. Where double becomes float, it is rounded toward the allowed side."""
    if c_type != "double":
        return literal(limit, c_type)
    inner = rounded_up(limit, np.float32) if sign == "<" else -rounded_up(-limit, np.float32)
    wide = function.type_name(c_type)
    return f"({wide})(sizeof({wide}) < 8 ? {literal(inner, c_type)} : {literal(limit, c_type)})"


def expression(function: Function, tree: Tree, guard: Guard, real: str) -> str:
    """Returns a condition in C. Each result is volatile, so no compiler changes its rounding."""

    def stored(value: str) -> str:
        name = function.array(1, real)
        function.arrays[-1] = f"volatile {function.arrays[-1]}"
        function.lines.append(f"{name}[0] = {value};")
        return f"{name}[0]"

    if isinstance(tree, str):
        return f"observation[{guard.components[tree]}]"
    if not isinstance(tree, tuple):
        return f"({function.type_name(real)})" * (real == "double") + literal(tree, real)
    sign, *trees = tree
    operands = [expression(function, each, guard, real) for each in trees]
    if sign not in COMPARISONS + CONNECTIVES:
        operands = [
            stored(x) if isinstance(each, float) else x
            for each, x in zip(trees, operands, strict=True)
        ]
    result = FORMS.get(sign, f"{{}} {sign} {{}}").format(*operands)
    if sign in COMPARISONS:
        computed = [x for each, x in zip(trees, operands, strict=True) if isinstance(each, tuple)]
        doubts = [is_not_finite(function, f"&{x}", 1, real) for x in computed]
        return f"({' || '.join([*doubts, result])})" if doubts else result
    return result if sign in CONNECTIVES else stored(result)


def guard_action(function: Function, policy: Policy, guard: Guard, chosen: str) -> None:
    """The end of `act`: `Policy.guarded` and `PolicyMemory.hold_limited`."""
    adapter = policy.actions
    function.arrays.append("int falls_back;")
    function.lines.append(f"falls_back = apply_guard(observation, {chosen});")
    if policy.state_size and guard.has_limits:
        if isinstance(adapter, ChoiceActions):
            for index, (options, start) in enumerate(
                zip(adapter.options, adapter.starts, strict=True)
            ):
                held = f"state->held[{options.start} + i]"
                is_chosen = f"{chosen}[{index}] == i + {start}L"
                function.each(options.stop - options.start, f"{held} = {is_chosen} ? 1.0f : -1.0f;")
        elif isinstance(adapter, BoxActions):
            real = "float" if action_type(policy) == "float" else "double"
            middle, half = (f"{function.constant(each, real)}[i]" for each in adapter.scaling())
            x = f"({function.type_name(real)}){chosen}[i]"
            function.each(adapter.size, f"state->held[i] = (float)(({x} - {middle}) / {half});")
        else:
            function.each(adapter.size, f"state->held[i] = {chosen}[i] ? 1.0f : -1.0f;")
    function.lines.append(f"if (falls_back) return {function.prefix.upper()}_FALLBACK;")
    function.each(len(guard.low), f"action[i] = {chosen}[i];")
