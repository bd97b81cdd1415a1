"""When a run on real equipment learns, and what budget its next trial takes."""

import math
import statistics
from collections.abc import Sequence

from ddpg_lightning.config.schema import StopConfig
from ddpg_lightning.errors import InputError
from ddpg_lightning.plant.evidence import FEWEST_EPISODES

# The first model waits for this many steps, and each later one until they grow by this factor.
FIRST_STEPS, GROWTH = 200, 1.8


def usual_length(lengths: Sequence[int]) -> float:
    """Returns the mean length or, until a few are known, the shortest."""
    return statistics.fmean(lengths) if len(lengths) >= FEWEST_EPISODES else min(lengths)


def episodes_to_learning(steps: int, learned_at: int, fresh: int, length: float) -> int:
    """Returns how many episodes remain until the next learning.

    `learned_at` is in steps, and `fresh` counts the episodes that are there to learn from.
    """
    lacking = max(FIRST_STEPS, GROWTH * learned_at) - steps
    return max(math.ceil(lacking / length), FEWEST_EPISODES - fresh, 0)


def shortfall(stop: StopConfig, steps: int, episodes: int) -> list[str]:
    """The overrides that would make room for so many."""
    needs = {"max_steps": steps, "max_episodes": episodes}
    return [f"stop.{key}={n}" for key, n in needs.items() if n > (getattr(stop, key) or math.inf)]


def refuse_unlimited(stop: StopConfig, time_limit: int | None) -> None:
    if not (time_limit or stop.max_steps):
        raise InputError(
            "env.real: no time limit is declared, and only stop.max_steps can cut an episode that "
            "does not end. Set it, or env.max_episode_steps."
        )


def refuse_small_budget(stop: StopConfig, time_limit: int | None) -> None:
    """Refuses a budget with no room for a trial, even with the shortest possible episodes."""
    episodes = episodes_to_learning(0, 0, 0, time_limit or 1) + FEWEST_EPISODES
    fewest = episodes if time_limit else 2 * FEWEST_EPISODES
    if needed := shortfall(stop, episodes * (time_limit or 1), fewest):
        raise InputError(
            f"env.real: the budget has no room for a trial. Learning takes {FIRST_STEPS} steps and "
            f"{FEWEST_EPISODES} episodes, and a trial {FEWEST_EPISODES} more. Set at least "
            f"{' '.join(needed)}{', or a lower env.max_episode_steps' * bool(time_limit)}."
        )
