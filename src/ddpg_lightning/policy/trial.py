"""Decide whether a policy solves its task, playing no more episodes than that takes."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ddpg_lightning.policy.evaluation import Played

EPISODES_TO_SOLVE = 100
SCREENING_EPISODES = 3
LATER_ROUNDS = (10, 20, 35, 50, 75, EPISODES_TO_SOLVE)


@dataclass(frozen=True)
class Verdict:
    mean: float
    std: float
    episodes: int
    steps: int
    solved: bool


def spread(returns: Sequence[float]) -> float:
    return statistics.stdev(returns) if len(returns) > 1 else 0.0


def hopeful_score(returns: Sequence[float]) -> float:
    """The mean of all 100 less its standard error, if the episodes still to come go well.

    "Well" is one standard error of the final mean, given those played. With all 100 played
    that is 0, and this is the score itself.
    """
    played, std = len(returns), spread(returns)
    hope = std * math.sqrt(1 / played - 1 / EPISODES_TO_SOLVE)
    return statistics.fmean(returns) + hope - std / math.sqrt(EPISODES_TO_SOLVE)


def run_trial(
    play: Callable[[int], Played], threshold: float | None, best: float, scoring_episodes: int
) -> Verdict:
    """`play(n)` plays n episodes on fresh seeds.

    A policy that may beat the `best` mean so far plays at least `scoring_episodes`, so that
    luck in a few does not crown it. One that may pass the threshold plays on, up to 100.
    """
    first = scoring_episodes if threshold is None else min(SCREENING_EPISODES, scoring_episodes)
    returns: list[float] = []
    steps, can_pass = 0, False
    for total in sorted(n for n in {first, scoring_episodes, *LATER_ROUNDS} if n >= first):
        played = play(total - len(returns))
        returns += played.returns
        steps += sum(played.lengths)
        can_pass = threshold is not None and hopeful_score(returns) >= threshold
        may_be_best = total < scoring_episodes and statistics.fmean(returns) > best
        if not can_pass and not may_be_best:
            break
    return Verdict(statistics.fmean(returns), spread(returns), len(returns), steps, can_pass)
