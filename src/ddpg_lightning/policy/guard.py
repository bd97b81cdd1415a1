"""`policy.guard`: rules over the observation that limit the action, or ask for the fallback.

Conditions are computed in the exports' precision, one rounding to an operation, so a rule applies
at exactly the same observations in training, in Python, in ONNX and in C.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.config.conditions import COMPARISONS, Tree, leaves_of, parse_condition
from ddpg_lightning.config.guard_rules import (
    FALLBACK,
    RuleData,
    checked_rule,
    limits_text,
    rule_text,
)
from ddpg_lightning.envs.spaces.actions import ActionAdapter, flat_numbers
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest, one_line

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "abs": abs,
    "square": np.square,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
}


class Rule(NamedTuple):
    text: str
    condition: Tree
    # For each component of the action. Where the rule is silent, they are the space's own.
    low: np.ndarray
    high: np.ndarray
    is_fallback: bool


class Guard:
    """Evaluates the rules. `applies` and `verdict` take a flat observation, or a batch of them."""

    def __init__(
        self,
        rules: Sequence[RuleData],
        observations: ObservationAdapter,
        actions: ActionAdapter,
        names: Sequence[str | None] = (),
        action_names: Sequence[str | None] = (),
    ) -> None:
        self.observations, self.actions = observations, actions
        self.dtype = observations.dtype
        self.low, self.high = (np.array(each, float) for each in actions.limits()[:2])
        checked = [checked_rule("policy.guard", each) for each in rules]
        self.rules = [self.rule_from(each, actions.labels(action_names)) for each in checked]
        self.has_fallback = any(rule.is_fallback for rule in self.rules)
        self.has_limits = not all(rule.is_fallback for rule in self.rules)
        labels = list(observations.labels(names))
        leaves = (each for rule in self.rules for each in leaves_of(rule.condition))
        # Of each name that a condition reads: its index among the observation's components.
        self.components = {
            name: index_of(name, labels, "observation", "env.names")
            for name in leaves
            if isinstance(name, str)
        }
        self.readers = observations.readers()

    def rule_from(self, rule: RuleData, labels: list[str]) -> Rule:
        low, high, is_fallback = self.low.copy(), self.high.copy(), rule["then"] == FALLBACK
        for name, limits in () if is_fallback else rule["then"].items():
            index = index_of(name, labels, "action", "env.action_names")
            low[index], high[index] = self.interval(name, limits, index)
        return Rule(rule_text(rule), parse_condition(rule["if"]), low, high, is_fallback)

    def interval(self, name: str, limits: Mapping[str, float], index: int) -> tuple[float, float]:
        """The part of an action's range that keeps the limits, in numbers of its own type."""
        low, high = limits.get("min", -math.inf), limits.get("max", math.inf)
        lowest = self.low[index]
        highest = self.high[index]
        dtype = self.actions.dtypes()[index].type
        if is_whole := not issubclass(dtype, np.floating):
            inner = nearby = np.ceil(low), np.floor(high)
        else:
            inner = rounded_up(low, dtype), -rounded_up(-high, dtype)
            with np.errstate(over="ignore"):
                nearby = float(dtype(low)), float(dtype(high))  # as for an exact 0.1
        for low, high in inner, nearby:
            if max(low, lowest) <= min(high, highest):
                return max(low, lowest) + 0.0, min(high, highest) + 0.0  # never −0
        raise InputError(
            f"policy.guard: no value of {name} is {limits_text(limits)}. It runs from {lowest:g} "
            f"to {highest:g}{', in whole numbers' * is_whole}."
        )

    def applies(self, flat: np.ndarray) -> np.ndarray:
        """[rules, ...]: whether each rule's condition holds."""
        with np.errstate(all="ignore"):
            values = {}
            for name, index in self.components.items():
                columns, weights = self.readers[index]
                values[name] = (flat[..., columns] @ weights).astype(self.dtype)
            shape = np.zeros(flat.shape[:-1], bool)
            return np.array([shape | self.value(rule.condition, values) for rule in self.rules])

    def value(self, tree: Tree, values: Mapping[str, np.ndarray]) -> Any:
        if not isinstance(tree, tuple):
            return values[tree] if isinstance(tree, str) else self.dtype(tree)
        operands = [self.value(each, values) for each in tree[1:]]
        result = OPERATORS[tree[0]](*operands)
        if tree[0] in COMPARISONS:  # in doubt, as after a division by 0, it holds
            result |= ~(np.isfinite(operands[0]) & np.isfinite(operands[1]))
        return result

    def verdict(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest and the highest action, each [..., components], and whether to fall back."""
        low, high, falls_back = self.low, self.high, np.zeros(flat.shape[:-1], bool)
        for rule, applies in zip(self.rules, self.applies(flat), strict=True):
            low = np.where(applies[..., None], np.maximum(low, rule.low), low)
            high = np.where(applies[..., None], np.minimum(high, rule.high), high)
            falls_back = falls_back | (applies & rule.is_fallback)
        return low, high, falls_back

    def limited(self, flat: np.ndarray, action: Any) -> Any:
        """The nearest action that keeps the limits, at one observation."""
        return self.clipped(action, *self.verdict(flat)[:2])

    def clipped(self, action: Any, low: np.ndarray, high: np.ndarray) -> Any:
        within = np.minimum(np.maximum(flat_numbers(action), low), high)
        return self.actions.from_numbers(within)


def rounded_up(number: float, dtype: Any) -> float:
    """The least number of this type that is not below it."""
    with np.errstate(over="ignore"):
        nearby = dtype(number)
        return float(nearby if float(nearby) >= number else np.nextafter(nearby, dtype(np.inf)))


def index_of(name: str, labels: list[str], whole: str, key: str) -> int:
    if name not in labels:
        hint = did_you_mean(nearest(name, labels)) or f" It has {', '.join(labels[:20])}."
        raise InputError(
            one_line(f"policy.guard: the {whole} has no '{name}'.{hint} {key} gives names.")
        )
    return labels.index(name)
