"""Finds the level that rewards are measured from, so that adding a constant changes nothing."""

import numpy as np

from ddpg_lightning.experience.other_goals import AHEAD, REWARD
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.scaling import Scaling

# Rewards are sparse if their mean lies this many times as far above the low ones as their median.
SPARSITY, LOW_QUANTILE = 3, 0.1
EPISODES_READ = 1000


def are_sparse(rewards: np.ndarray) -> bool:
    """Whether most of these rewards, which vary, are about the least."""
    # As np.quantile gives, which costs more than a short episode.
    ranks = (len(rewards) - 1) * np.array([LOW_QUANTILE, 0.5])
    low, median = np.interp(ranks, np.arange(len(rewards)), np.sort(rewards))
    return bool(rewards.mean(dtype=np.float64) - low > SPARSITY * (median - low))


def zero_of(rewards: np.ndarray) -> float:
    """The usual reward where few steps differ from it, and else the highest.

    The bins are finest near 0, and the good values of a task with costs lie near the highest.
    """
    low, median, high = np.quantile(rewards, [LOW_QUANTILE, 0.5, 1 - LOW_QUANTILE], method="lower")
    return float(median if low == high or are_sparse(rewards) else rewards.max())


def settle_reward_zero(scaling: Scaling, replay: Replay, gamma: float, has_goals: bool) -> None:
    """Sets the zero once the rewards have varied, and takes their statistics again from there.

    A termination gives the environment's own zero a meaning, so after one that zero is kept.
    """
    episodes = replay.episodes
    first, stop, terminated = (
        episodes.arrays[name][: len(episodes)] for name in ("first", "stop", "terminated")
    )
    if terminated.any():
        scaling.reward_zero = 0.0
        return
    indices = replay.indices(np.arange(len(replay)))
    rewards, relabelled = replay.steps.take("reward", indices).astype(float), np.zeros((0, 1))
    if has_goals:
        goals = replay.steps.take("goals", indices)
        relabelled = goals[(goals[..., AHEAD] > 0).all(axis=1), :, REWARD].astype(float)
    every = np.concatenate([rewards, relabelled.ravel()])
    if every.min() == every.max():
        return
    scaling.reward_zero = float(every.max()) if has_goals else zero_of(rewards)
    if not scaling.reward_zero:
        return
    scaling.forget_rewards()
    scaling.observe_rewards(rewards)
    (held,) = (stop > replay.oldest).nonzero()
    for episode in held[:: 1 + len(held) // EPISODES_READ]:
        own = rewards[max(0, first[episode] - replay.oldest) : stop[episode] - replay.oldest]
        scaling.observe_returns(own.tolist(), gamma, False)
    if len(relabelled):
        scaling.observe_relabelled(relabelled, gamma)
