"""Measures the statistics of the replay that the recipe reads."""

import numpy as np

from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.recipe import RunStatistics
from ddpg_lightning.experience.replay import Replay

REWARDS_READ = 2048
# Rewards are sparse if their mean lies this many times as far above the low ones as their median.
SPARSITY, LOW_QUANTILE = 3, 0.1
PENALTY = 20  # in mean sizes of a reward
STATIC_SHARE = 0.3


def measure(task: RunStatistics, replay: Replay, hindsight: Hindsight | None) -> RunStatistics:
    """`task`, with the replay's statistics filled in."""
    if not len(replay):
        return task
    first, stop, terminated = (
        replay.episodes.arrays[name][: len(replay.episodes)]
        for name in ("first", "stop", "terminated")
    )
    task = task._replace(terminated_share=np.count_nonzero(terminated) / len(terminated))
    if hindsight:  # which leaves no reward sparse
        return task._replace(
            longest_episode=int((stop - first).max()),
            goals_are_static=hindsight.eventful_share() < STATIC_SHARE,
        )
    rewards = replay.steps.take("reward", replay.spread(REWARDS_READ))
    last_steps = stop[terminated] - 1
    worst_ending = replay.steps.take("reward", last_steps[last_steps >= replay.oldest]).min(
        initial=0
    )
    return task._replace(
        rewards_are_sparse=are_sparse(rewards),
        termination_is_penalised=bool(worst_ending < -PENALTY * np.abs(rewards).mean()),
    )


def are_sparse(rewards: np.ndarray) -> bool:
    """Whether most steps pay about the least. A constant reward above 0 is one for surviving."""
    ordered = np.sort(rewards)
    if ordered[0] == ordered[-1]:
        return bool(ordered[0] <= 0)
    # As np.quantile gives, which costs more than a short episode.
    ranks = (len(rewards) - 1) * np.array([LOW_QUANTILE, 0.5])
    low, median = np.interp(ranks, np.arange(len(rewards)), ordered)
    return bool(rewards.mean(dtype=np.float64) - low > SPARSITY * (median - low))
