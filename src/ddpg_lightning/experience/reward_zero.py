"""Finds the level that rewards are measured from, so that adding a constant changes nothing."""

import numpy as np

from ddpg_lightning.experience.other_goals import AHEAD, REWARD
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.scaling import Scaling

NEAR_DEVIATIONS = 3.5  # mean absolute ones. The highest of normal rewards lies further off
EPISODES_READ = 1000


def zero_of(rewards: np.ndarray) -> float:
    """The highest reward where that lies near the others, as with costs, and else the median.

    The bins are finest near 0, where good values should lie. But from a distant zero, the
    differences between rewards would be small beside their size.
    """
    median, highest = np.quantile(rewards, 0.5, method="lower"), rewards.max()
    is_near = highest - median <= NEAR_DEVIATIONS * np.abs(rewards - median).mean()
    return float(highest if is_near else median)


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
