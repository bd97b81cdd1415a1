"""What the replay shows of the task, and the values that `robust` takes from that."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddpg_lightning.experience.replay import Replay

if TYPE_CHECKING:  # it needs torch, which a worker does without
    from ddpg_lightning.experience.hindsight import Hindsight

REWARDS_READ, WARMUP_STEPS = 2048, 5000
# Rewards are rare if their mean lies this many times as far above the low ones as their median.
RARITY, LOW_QUANTILE = 3, 0.1
SHORT_CORRELATIONS, ALL_CORRELATIONS = (0.0, 0.5), (0.0, 0.8, 0.97)
STILL_SHARE = 0.3
FINE = 20  # in mean sizes of a reward
FEW_ACTUATORS, MANY_ACTUATORS = 2, 5


class Traits(NamedTuple):
    terminates: bool = False
    rewards_are_rare: bool = False
    goals_are_still: bool = False  # most episodes leave the achieved goal where it was

    @property
    def n_step(self) -> int:
        """More steps carry rare news back sooner, but blame an action for the noise after it."""
        return 3 if self.terminates or self.rewards_are_rare else 1

    @property
    def may_fall(self) -> bool:
        """Where rewards are rare, a termination is more often a goal."""
        return self.terminates and not self.rewards_are_rare

    def is_delicate(self, action_size: int) -> bool:
        """With many actions the actor finds the critics' errors, and a fall makes those dear."""
        return self.terminates and action_size >= MANY_ACTUATORS

    def is_short_sighted(self, actuators: int) -> bool:
        """One actuator must often swing for long, and a termination is often a far goal."""
        return self.rewards_are_rare and not self.terminates and actuators > 1

    def may_rush(self, actuators: int) -> bool:
        """A gait that sprints to a late fall pays, unless the horizon grows as the agent learns."""
        return self.terminates and actuators > FEW_ACTUATORS

    def saturation_penalty(self, usual: float) -> float:
        """While Q is flat the actor drifts, and would carry an arm far from what it is to push."""
        return max(usual, 0.05) if usual and self.goals_are_still else usual

    def uniform_share(self, actuators: int) -> float:
        """With many, a random action is seldom a useful one, and it trips a gait."""
        return 0.3 if self.goals_are_still else 0.1 if actuators <= FEW_ACTUATORS else 0.0

    def smoothing(self, action_size: int) -> float:
        return 0.2 if self.is_delicate(action_size) else 0.1

    def actor_learning_rate(self, action_size: int) -> float:
        return 4e-4 if self.is_delicate(action_size) else 1e-3

    def correlations(self, action_size: int) -> tuple[float, ...]:
        """A long push finds far goals. Where rewards already lead the way, it only misleads."""
        return ALL_CORRELATIONS if self.rewards_are_rare or action_size == 1 else SHORT_CORRELATIONS


def warmup(action_size: int, episodes: int | None, has_goals: bool) -> tuple[int, int | None]:
    """Steps and episodes. With many actions, a short one lets the first poor gait take hold."""
    factor = 2 if action_size >= MANY_ACTUATORS else 1
    return (2 if has_goals else factor) * WARMUP_STEPS, episodes and factor * episodes


def are_rare(rewards: np.ndarray) -> bool:
    """Most steps pay about the least. A constant prize is for lasting, and no search finds more."""
    if rewards.min() == rewards.max():
        return bool(rewards[0] <= 0)
    # As np.quantile gives, which costs more than a short episode.
    places = (len(rewards) - 1) * np.array([LOW_QUANTILE, 0.5])
    low, median = np.interp(places, np.arange(len(rewards)), np.sort(rewards))
    return bool(rewards.mean(dtype=np.float64) - low > RARITY * (median - low))


def terminations(replay: Replay) -> np.ndarray:
    """Whether each of its episodes terminated."""
    return replay.episodes.arrays["terminated"][: len(replay.episodes)]


def falls_are_fined(replay: Replay) -> bool:
    """Some termination cost far more than a usual step pays."""
    last_steps = replay.episodes.arrays["stop"][: len(replay.episodes)][terminations(replay)] - 1
    endings = replay.steps.take("reward", last_steps[last_steps >= replay.oldest])
    usual = np.abs(replay.steps.take("reward", replay.spread(REWARDS_READ))).mean()
    return bool(endings.min(initial=0) < -FINE * usual)


def traits_of(replay: Replay, hindsight: "Hindsight | None" = None) -> Traits:
    if not len(replay):
        return Traits()
    terminates = bool(terminations(replay).any())
    if hindsight:  # which leaves no reward rare
        return Traits(terminates, False, hindsight.eventful_share() < STILL_SHARE)
    rewards = replay.steps.take("reward", replay.spread(REWARDS_READ))
    return Traits(terminates, are_rare(rewards))
