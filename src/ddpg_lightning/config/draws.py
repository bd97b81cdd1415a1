"""Which of an environment's values are fixed, and which are drawn."""

from typing import Any

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.errors import InputError


def settle_draws(env: EnvConfig, typed: dict[str, Any]) -> None:
    """Resolves values that are both fixed and randomised, in favour of the last layer."""
    draws = typed.get("randomize", {})
    fixed = typed.get("kwargs", {}) | {"reset_options": typed.get("reset_options", {})}
    if without_fixed(draws, fixed) != without_fixed(draws, {"reset_options": {}}):
        raise InputError(
            "env.randomize draws a value that env.kwargs or env.reset_options fixes. Keep one."
        )
    if env.randomize:
        env.randomize = without_fixed(env.randomize, fixed)
        env.kwargs = without_fixed(env.kwargs, env.randomize)
        env.reset_options = without_fixed(env.reset_options, env.randomize.get("reset_options", {}))


def without_fixed(draws: dict[str, Any], fixed: Any) -> dict[str, Any]:
    """Returns the random draws, without those that have a fixed value."""
    left = {}
    for name, each in draws.items():
        if name not in fixed:
            left[name] = each
        elif isinstance(each, dict) and isinstance(fixed[name], dict):
            left |= {name: inner} if (inner := without_fixed(each, fixed[name])) else {}
    return left


def overlaid(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """`first` updated by `second`, key by key at every depth."""
    return first | {
        name: overlaid(first[name], each)
        if isinstance(each, dict) and isinstance(first.get(name), dict)
        else each
        for name, each in second.items()
    }
