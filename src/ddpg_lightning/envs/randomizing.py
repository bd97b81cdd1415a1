"""`env.randomize`: the arguments and reset options that an episode's seed draws."""

from typing import Any

from ddpg_lightning.config.forms import is_range
from ddpg_lightning.envs.streams import random_stream

OPTIONS = "reset_options"


def drawn(ranges: dict[str, Any], seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments, and the options."""
    values = draw(ranges, seed, "")
    options = values.pop(OPTIONS) if isinstance(ranges.get(OPTIONS), dict) else {}
    return values, options


def draw(ranges: Any, seed: int, name: str) -> Any:
    if isinstance(ranges, dict):
        return {key: draw(each, seed, f"{name}.{key}") for key, each in ranges.items()}
    # A stream for each name, so that fixing one value leaves the others as they were.
    rng = random_stream(seed, name)
    return float(rng.uniform(*ranges)) if is_range(ranges) else ranges[rng.integers(len(ranges))]
