"""Decide whether a policy solves its task, playing no more episodes than that takes."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

EPISODES_TO_SOLVE = 100
SCREENING_EPISODES = 3
LATER_ROUNDS = (10, 20, 35, 50, 75, EPISODES_TO_SOLVE)
LEAST_LEAD = 0.05  # of the baseline's standard deviation
LEAST_STEADY_LEAD = 0.001  # of its return, where that never varies


@dataclass(frozen=True)
class Goal:
    """The mean score of 100 episodes, less `margin` standard errors, must reach `threshold`."""

    threshold: float
    margin: float = 1.0

    def is_in_reach(self, scores: Sequence[float]) -> bool:
        """Whether it is met if the episodes still to come go well.

        "Well" is one standard error of the final mean, given those played. With all 100 played
        that is 0, and this is the goal itself.
        """
        played, std = len(scores), spread(scores)
        hope = std * math.sqrt(1 / played - 1 / EPISODES_TO_SOLVE)
        doubt = self.margin * std / math.sqrt(EPISODES_TO_SOLVE)
        return statistics.fmean(scores) + hope - doubt >= self.threshold


def clear_lead(baseline_returns: Sequence[float]) -> Goal:
    """For the agent's return less the baseline's.

    A run looks many times, so luck gets many chances. And a lead may be certain yet too small to
    matter, as that of an untrained correction is.
    """
    least = LEAST_LEAD * spread(baseline_returns) or LEAST_STEADY_LEAD * abs(baseline_returns[0])
    return Goal(max(least, math.ulp(0)), margin=4.0)


def spread(scores: Sequence[float]) -> float:
    return statistics.stdev(scores) if len(scores) > 1 else 0.0


def run_trial(
    play: Callable[[int], list[float]],
    is_in_reach: Callable[[Sequence[float]], bool] | None,
    best: float,
    scoring_episodes: int,
) -> tuple[float, bool]:
    """The mean score, and whether it meets the goal. `play(n)` scores n episodes on fresh seeds.

    A policy that may beat the `best` mean so far plays at least `scoring_episodes`, so that
    luck in a few does not crown it. One that may meet the goal plays on, up to 100.
    """
    first = scoring_episodes if is_in_reach is None else min(SCREENING_EPISODES, scoring_episodes)
    scores: list[float] = []
    can_pass = False
    for total in sorted(n for n in {first, scoring_episodes, *LATER_ROUNDS} if n >= first):
        scores += play(total - len(scores))
        can_pass = is_in_reach is not None and is_in_reach(scores)
        may_be_best = total < scoring_episodes and statistics.fmean(scores) > best
        if not can_pass and not may_be_best:
            break
    return statistics.fmean(scores), can_pass
