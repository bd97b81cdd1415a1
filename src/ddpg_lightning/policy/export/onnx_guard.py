"""A policy's guard in ONNX."""

from typing import Any

import numpy as np

from ddpg_lightning.config.conditions import COMPARISONS, Tree
from ddpg_lightning.envs.spaces.actions import (
    ActionAdapter,
    BoxActions,
    ChoiceActions,
    CompositeActions,
)
from ddpg_lightning.policy.export.description import one_hot_columns
from ddpg_lightning.policy.export.onnx_graph import OnnxGraph, integers
from ddpg_lightning.policy.guard import Guard

OPERATORS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "abs": "Abs", "square": "Mul"},
    **{"<": "Less", "<=": "LessOrEqual", "==": "Equal", "!=": "Equal", "and": "And", "or": "Or"},
}


def verdict(
    graph: OnnxGraph, guard: Guard, flat: str, never: str, real: Any
) -> tuple[str, str, str]:
    """`Guard.verdict`, with the limits as `real`. `never` is [batch, 1], and false."""
    low, high, falls_back = (
        *(graph.constant(x.astype(real)) for x in (guard.low, guard.high)),
        never,
    )
    for rule in guard.rules:
        holds = graph("Or", never, value(graph, guard, rule.condition, flat))
        low = graph("Where", holds, graph("Max", low, rule.low.astype(real)), low)
        high = graph("Where", holds, graph("Min", high, rule.high.astype(real)), high)
        falls_back = graph("Or", falls_back, holds) if rule.is_fallback else falls_back
    return low, high, falls_back


def value(graph: OnnxGraph, guard: Guard, tree: Tree, flat: str) -> str:
    if isinstance(tree, str):
        columns, weights = guard.readers[guard.components[tree]]
        weighted = graph(
            "Mul", graph.columns(flat, columns.start, columns.stop), weights.astype(guard.dtype)
        )
        return graph("ReduceSum", weighted, integers([1]))
    if not isinstance(tree, tuple):
        return graph.constant(guard.dtype(tree))
    sign, operands = tree[0], [value(graph, guard, each, flat) for each in tree[1:]]
    result = graph(OPERATORS[sign], *operands * (2 if sign == "square" else 1))
    result = graph("Not", result) if sign == "!=" else result
    for x in operands if sign in COMPARISONS else ():
        is_finite = graph("Less", graph("Abs", x), guard.dtype(np.inf))
        result = graph("Or", result, graph("Not", is_finite))
    return result


def vectors_of(
    graph: OnnxGraph, adapter: ActionAdapter, actions: str, real: Any, precise: Any
) -> str:
    """`ActionAdapter.vectors_of`, from `real` to `precise`."""
    if isinstance(adapter, CompositeActions):
        parts = [
            (each, graph.columns(actions, own.start, own.stop)) for _, each, _, own in adapter.parts
        ]
        return graph.joined([vectors_of(graph, *part, real, precise) for part in parts])
    if isinstance(adapter, BoxActions):
        centre, unit = (each.astype(real) for each in adapter.scaling())
        return graph.cast(graph("Div", graph("Sub", actions, centre), unit), precise)
    chosen = np.ones(1)
    if isinstance(adapter, ChoiceActions):
        components, chosen = one_hot_columns(adapter.space)
        actions = graph("Gather", actions, integers(components), axis=1)
    return graph("Where", graph("Equal", actions, chosen.astype(real)), precise(1), precise(-1))
