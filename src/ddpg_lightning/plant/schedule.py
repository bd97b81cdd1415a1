"""When a run on real equipment learns, and what budget its next trial takes."""

import math
import statistics
import time
from collections.abc import Sequence

from ddpg_lightning.config.schema import StopConfig
from ddpg_lightning.errors import InputError
from ddpg_lightning.plant.evidence import FEWEST_EPISODES
from ddpg_lightning.plant.state import State
from ddpg_lightning.plant.step_log import StepLog

# The first model waits for this many steps, and each later one until they grow by this factor.
FIRST_STEPS, GROWTH = 200, 1.8
NO_ROOM = "no_room_for_trial"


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


class RealBudget:
    """What is left of `stop`, after the episodes that `state` and `log` hold."""

    def __init__(
        self, stop: StopConfig, time_limit: int | None, state: State, log: StepLog
    ) -> None:
        self.stop, self.time_limit, self.state, self.log = stop, time_limit, state, log
        self.began = time.monotonic() - state.seconds

    def seconds(self) -> float:
        return time.monotonic() - self.began

    def steps_left(self) -> float:
        return (self.stop.max_steps or math.inf) - self.log.steps

    def spent(self) -> str | None:
        stop = self.stop
        left = {
            "max_steps": self.steps_left(),
            "max_episodes": (stop.max_episodes or math.inf) - self.log.begun,
            "max_minutes": 60 * (stop.max_minutes or math.inf) - self.seconds(),
        }
        is_stuck = not self.state.trial and self.next_trial_needs()
        reasons = (name for name, each in left.items() if each <= 0)
        return next(reasons, NO_ROOM if is_stuck else None)

    def length(self) -> float:
        """An episode's usual length. Before any is whole, the time limit or the longest so far."""
        if whole := [each["length"] for each in self.state.episodes if each["is_whole"]]:
            return usual_length(whole)
        cut = (len(each.rewards) for each in self.log.episodes.values())
        return self.time_limit or max(cut, default=math.inf)

    def episodes_to_learning(self) -> int:
        state, (steps, episodes) = self.state, self.state.learned_at
        fresh = min(len(state.episodes) - episodes, len(state.played(state.saved)))
        return episodes_to_learning(self.log.steps, steps, fresh, self.length())

    def next_trial_needs(self) -> list[str]:
        """The budgets that are too small for it, as overrides."""
        if (length := self.length()) == math.inf:
            return []
        more = self.episodes_to_learning() + FEWEST_EPISODES
        steps = self.log.steps + math.ceil(more * length)
        return shortfall(self.stop, steps, self.log.begun + more)

    def most_steps(self) -> float:
        """A first episode that outlasts a quarter of the budget leaves no room for a trial."""
        if self.time_limit or any(each["is_whole"] for each in self.state.episodes):
            return self.steps_left()
        return math.ceil(self.steps_left() / (1 + FEWEST_EPISODES))
