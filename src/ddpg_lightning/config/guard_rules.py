"""The form of `policy.guard`, and its conflicts. Only the environment can check the names."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from ddpg_lightning.config.conditions import parse_condition
from ddpg_lightning.config.exclusion import Exclusion
from ddpg_lightning.config.values import checked_value, refusal, shown
from ddpg_lightning.errors import InputError

FALLBACK = "fallback"
MOST_RULES = 100
RULE_FORM = "{if: CONDITION, then: {ACTION: {min: A, max: B}}} or {if: CONDITION, then: fallback}"

RuleData = dict[str, Any]


def checked_rules(key: str, value: Any) -> list[RuleData]:
    """Checks a guard's rules. A lone rule needs no brackets, and null means none."""
    given = value if isinstance(value, list) else [] if value is None else [value]
    if len(given) > MOST_RULES:
        raise InputError(f"{key} has {len(given):,} rules; the most is {MOST_RULES}")
    rules = [checked_rule(key, each) for each in given]
    refuse_conflicts([rule for rule in rules if rule["then"] != FALLBACK])
    return rules


def checked_rule(key: str, rule: Any) -> RuleData:
    is_rule = isinstance(rule, Mapping) and rule.keys() == {"if", "then"}
    then = is_rule and isinstance(rule["if"], str) and rule["then"]
    if not (then == FALLBACK or (then and isinstance(then, Mapping))):
        raise refusal(f"each rule of {key}", RULE_FORM, rule)
    parse_condition(rule["if"])
    if then != FALLBACK:
        then = {str(name): checked_limits(f"{key}: {name}", each) for name, each in then.items()}
    return {"if": rule["if"], "then": then}


def checked_limits(key: str, limits: Any) -> dict[str, float]:
    """Checks an action's min and max. A single number stands for both."""
    sides = limits if isinstance(limits, Mapping) else {"min": limits, "max": limits}
    if not sides or sides.keys() - {"min", "max"}:
        raise refusal(key, "a number, or have a min, a max or both", limits)
    checked = {side: checked_value(f"{key}.{side}", each, float) for side, each in sides.items()}
    if is_empty([checked]):
        raise InputError(f"{key}: its min is above its max")
    return checked


def is_empty(limits: list[dict[str, float]]) -> bool:
    """Whether no value keeps them all."""
    low = max(each.get("min", -math.inf) for each in limits)
    return low > min(each.get("max", math.inf) for each in limits)


def refuse_conflicts(rules: list[RuleData]) -> None:
    """Refuses two rules that no action keeps. If all pairs of intervals meet, all do."""
    exclusion = Exclusion()
    for pair in itertools.combinations(rules, 2):
        first, second = (rule["then"] for rule in pair)
        names = [name for name in first if is_empty([first[name], second.get(name, {})])]
        if names and not exclusion.holds(*(parse_condition(rule["if"]) for rule in pair)):
            one, other = (shown(rule["if"]) for rule in pair)
            raise InputError(
                f"policy.guard: the rules for {one} and for {other} conflict. Both conditions may "
                f"hold at once, and no value of {names[0]} is both {limits_text(first[names[0]])} "
                f"and {limits_text(second[names[0]])}. Add 'and not (...)', with the other's "
                "condition, to the rule that should give way."
            )


def limits_text(limits: Mapping[str, float]) -> str:
    if limits.get("min") == limits.get("max"):
        return f"exactly {limits['min']:.15g}"
    words = {"min": "at least", "max": "at most"}
    return ", ".join(f"{words[side]} {limit:.15g}" for side, limit in limits.items())


def rule_text(rule: RuleData) -> str:
    then = rule["then"]
    if then != FALLBACK:
        then = "; ".join(f"{name} {limits_text(limits)}" for name, limits in then.items())
    return f"if {rule['if']}, then {then}"


def has_fallback(rules: Iterable[RuleData]) -> bool:
    return any(rule["then"] == FALLBACK for rule in rules)
