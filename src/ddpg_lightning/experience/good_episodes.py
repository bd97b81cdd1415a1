"""Picks the episodes that went well, whose observations a policy is to find familiar."""

from collections.abc import Sequence

import numpy as np

from ddpg_lightning.config.bounds import FLAGS, Bound
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.experience.cloning import NORMAL_SPREAD
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.policy.familiar import thinned

MOST_FROM_TRAINING = 30
# A return is bad if it is this many deviations below the policy's median, and has also fallen
# by this share of the way to the run's worst.
DEVIATIONS, SHARE_OF_FALL = 3, 0.25


def good_episodes(
    score: Score, replay: Replay, bounds: Sequence[Bound], action_repeat: int
) -> list[np.ndarray]:
    """The observations of a policy's good evaluations, and of training episodes as good."""
    firsts, stops, terminated, returns = episodes_in(replay)
    if not (good := good_indices(score, bounds, min([*returns, *score.returns]))):
        return []
    # One that has not terminated may be a part of a longer one, and so have cost less.
    shortest = min((score.lengths[n] for n in good if not score.terminated[n]), default=np.inf)
    may_terminate = any(score.terminated[n] for n in good)
    ends_well = np.where(terminated, may_terminate, (stops - firsts) * action_repeat >= shortest)
    (matching,) = np.nonzero(ends_well & (returns >= min(score.returns[n] for n in good)))

    episodes, size = [score.observations[n] for n in good], score.observations[0].shape[1]
    peaks = {column: bound for column, bound in enumerate(bounds) if bound.every_episode}
    for index in matching[-MOST_FROM_TRAINING:]:
        steps, take = np.arange(firsts[index], stops[index]), replay.steps.take
        slacks = (bound.slack(take("measures", steps)[:, n]) for n, bound in peaks.items())
        if not any((slack < 0).any() for slack in slacks):
            episodes.append(thinned(take("observation", steps)[:, -size:].astype(float)))
    return episodes


def episodes_in(replay: Replay) -> list[np.ndarray]:
    """Returns the first step, stop, termination and return of each whole episode in the replay."""
    table, oldest = replay.episodes, replay.oldest
    numbers = np.arange(table.added - len(table), table.added)
    numbers = numbers[table.take("first", numbers) >= oldest]
    firsts, stops = table.take("first", numbers), table.take("stop", numbers)
    sums = np.append(0.0, replay.steps.take("reward", oldest + np.arange(len(replay)))).cumsum()
    returns = sums[stops - oldest] - sums[firsts - oldest]
    return [firsts, stops, table.take("terminated", numbers), returns]


def good_indices(score: Score, bounds: Sequence[Bound], worst: float) -> list[int]:
    """Returns the recorded episodes that have no outlying return and no broken bound."""
    median = np.median(score.returns)
    deviation = NORMAL_SPREAD * np.median(np.abs(np.array(score.returns) - median))
    least = median - max(DEVIATIONS * deviation, SHARE_OF_FALL * (median - worst))
    strict = [each for each in bounds if each.every_episode or each.metric in FLAGS]
    return [
        n
        for n in range(len(score.observations))
        if score.returns[n] >= least
        and all(b.is_kept(score.metrics[n].get(b.metric)) for b in strict)
    ]
