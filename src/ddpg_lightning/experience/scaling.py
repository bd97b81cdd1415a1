"""Running statistics that bring observations and rewards to a size that networks learn from."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ddpg_lightning.config.schema import ScalingConfig
from ddpg_lightning.envs.goals import GoalPlaces
from ddpg_lightning.experience.episode import discounted_returns
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.operations import Operation

ARRAYS = ("mean", "squared_deviations", "low", "high", "centre", "scale", "floor", "ceiling")
REWARD_NUMBERS = ("reward_count", "total_reward", "total_reward_size", "reward_scale")
NUMBERS = ("count", *REWARD_NUMBERS, "is_spanned", "returns", "reward_zero")
# A constant that a simulator computes anew at each step wobbles by about this much.
ROUNDING_ULPS = 4
# An outlier lies this many widths outside the range that leaves out these two tails.
OUTLIER_WIDTHS, TAIL = 20, 0.025
# So few readings can make up most of the variance only from this many deviations away.
SUSPECT_DEVIATIONS = 4
FIXED_GOAL_SHARE = 0.3
RECENT_REWARDS, LONGEST_HORIZON = 100, 1000


def lasting(reward: float, gamma: float) -> float:
    """The return of a reward that goes on."""
    return reward / max(1 - gamma, 1 / LONGEST_HORIZON)


class Scaling:
    """Scales observations and rewards. `observe` gathers statistics, and `refresh` applies them."""

    def __init__(self, config: ScalingConfig, size: int, dtype: Any = np.float32) -> None:
        self.config, self.dtype = config, dtype
        self.count = 0
        self.mean, self.squared_deviations = np.zeros(size), np.zeros(size)
        self.low, self.high = np.full(size, np.inf), np.full(size, -np.inf)
        self.floor, self.ceiling = -self.low, -self.high  # beyond these, a reading is an outlier
        self.forget_rewards()
        self.reward_zero: float | None = None  # rewards count from here, once it is settled
        self.reward_goal: float | None = None  # the return that `reward_span` reaches up to
        self.is_spanned = False
        self.goals: GoalPlaces | None = None  # under hindsight
        self.centre, self.reward_scale = np.zeros(size), 1.0
        self.scale = np.full(size, 0.0 if config.observations else 1.0)
        self.prepare()

    def observe(self, observations: np.ndarray, rewards: np.ndarray) -> None:
        self.observe_inputs(observations)
        self.observe_rewards(rewards)

    def forget_rewards(self) -> None:
        self.reward_count, self.total_reward, self.total_reward_size = 0, 0.0, 0.0
        self.returns = 0.0, 0.0  # the lowest and the highest, discounted

    def centred(self, rewards: np.ndarray) -> np.ndarray:
        return rewards - self.reward_zero if self.reward_zero else rewards

    def value_zero(self, gamma: float) -> float:
        """What measuring the rewards from their zero takes off every return."""
        return self.reward_zero / (1 - gamma) if self.reward_zero else 0.0

    def observe_rewards(self, rewards: np.ndarray) -> None:
        rewards = self.centred(rewards)
        self.reward_count += len(rewards)
        self.total_reward += float(rewards.sum())
        self.total_reward_size += float(np.abs(rewards).sum())

    def observe_inputs(self, observations: np.ndarray, times: int = 1) -> None:
        """Merge a batch into the moments (Chan, Golub and LeVeque's pairwise rule)."""
        added, mean = times * len(observations), observations.mean(axis=0)
        shift, total = mean - self.mean, self.count + added
        self.squared_deviations += times * np.square(observations - mean).sum(axis=0)
        self.squared_deviations += np.square(shift) * (self.count * added / total)
        self.mean += shift * (added / total)
        self.count = total
        self.low = np.minimum(self.low, observations.min(axis=0))
        self.high = np.maximum(self.high, observations.max(axis=0))

    def observe_returns(self, rewards: list[float], gamma: float, terminated: bool) -> None:
        """Widens the range of returns.

        Unless it terminated, the latest rewards are extrapolated.
        """
        rewards = self.centred(np.array(rewards)).tolist()
        latest = statistics.fmean(rewards[-RECENT_REWARDS:])
        ahead = -self.value_zero(gamma) if terminated else lasting(latest, gamma)
        returns = [*self.returns, ahead, *discounted_returns(rewards, gamma, ahead)]
        self.returns = min(returns), max(returns)

    def observe_relabelled(self, rewards: np.ndarray, gamma: float) -> None:
        """[steps, goals]. They may be the only ones that are not 0."""
        rewards = self.centred(rewards)
        self.reward_count += len(rewards)
        self.total_reward_size += float(np.abs(rewards).mean(axis=1).sum())
        highest = lasting(float(rewards.max()), gamma)
        self.returns = min(self.returns[0], float(rewards.min())), max(self.returns[1], highest)

    @property
    def rewards_are_costs(self) -> bool:
        return -self.total_reward == self.total_reward_size > 0

    @property
    def scaled_returns(self) -> tuple[float, float]:
        return self.reward_scale * self.returns[0], self.reward_scale * self.returns[1]

    def refresh(self, episodes: int, sample: Callable[[], np.ndarray]) -> None:
        """Applies the statistics. `sample` gives observations from all over the replay."""
        if self.config.observations:
            mean, std = self.mean, np.sqrt(self.squared_deviations / self.count)
            is_suspect = np.maximum(self.high - mean, mean - self.low) > SUSPECT_DEVIATIONS * std
            # Only a 0 or a 1 gives this variance. A rare flag is no outlier, and looking is slow.
            is_flag = (self.low == 0) & (self.high == 1) & np.isclose(std**2, mean * (1 - mean))
            if (is_suspect & ~is_flag).any():
                mean, std = self.without_outliers(mean, std, sample().astype(np.float64))
            spans = self.high - self.low
            if self.goals:
                mean, std, spans = self.with_goals_pooled(self.goals, mean, std, spans)
            # Rounded as the replay will round it, so that acting and learning see the same input.
            self.centre = mean.astype(self.dtype).astype(np.float64)
            # A component that has never varied is hidden: its first change could be of any size.
            limits = np.finfo(self.dtype)
            rounding = ROUNDING_ULPS * limits.eps * np.abs(mean)
            varies = (spans > rounding) & (std > limits.tiny)
            self.scale = np.divide(1, std, out=np.zeros_like(std), where=varies)
        if self.config.reward_size and self.total_reward_size:
            self.reward_scale = self.config.reward_size * self.reward_count / self.total_reward_size
        if self.config.reward_span and not self.is_spanned:
            self.span_rewards(self.config.reward_span, self.total_reward / episodes)
        self.prepare()

    def without_outliers(
        self, mean: np.ndarray, std: np.ndarray, sample: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The moments of the other readings, where outliers have doubled the deviation or more."""
        ordered, tail = np.sort(sample, axis=0), int(TAIL * len(sample))
        lowest, highest = ordered[tail], ordered[-1 - tail]
        reach = OUTLIER_WIDTHS * (highest - lowest)
        floor, ceiling = lowest - reach, highest + reach
        is_usual = (floor <= sample) & (sample <= ceiling)
        usual_mean, usual_std = sample.mean(0, where=is_usual), sample.std(0, where=is_usual)
        rounding = ROUNDING_ULPS * OUTLIER_WIDTHS * np.finfo(self.dtype).eps * np.abs(usual_mean)
        has_outliers = ((self.low < floor) | (self.high > ceiling)) & (reach > rounding)
        growth = np.divide(std, usual_std, out=np.zeros_like(std), where=has_outliers)
        # They take over by degrees, so that a tail which thins slowly causes no jump.
        share = np.clip(growth / 2 - 1, 0, 1)
        self.floor, self.ceiling = np.where(share > 0, [floor, ceiling], [[-np.inf], [np.inf]])
        return (1 - share) * mean + share * usual_mean, (1 - share) * std + share * usual_std

    def with_goals_pooled(
        self, goals: GoalPlaces, mean: np.ndarray, std: np.ndarray, spans: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives achieved and desired goals one scale, since relabelling swaps them."""
        both, mean, std, spans = np.array(goals[:2]), mean.copy(), std.copy(), spans.copy()
        is_fixed = spans[goals.desired] == 0
        std[both] = np.sqrt(np.square(std[both]).mean(0) + mean[both].var(0))
        mean[both] = mean[both].mean(0)
        spans[both] = self.high[both].max(0) - self.low[both].min(0)
        self.floor[both] = np.minimum(self.floor[goals.achieved], self.low[goals.desired])
        self.ceiling[both] = np.maximum(self.ceiling[goals.achieved], self.high[goals.desired])
        if is_fixed.any() and not is_fixed.all():
            # A jitter about a fixed component, blown up, would tell real goals from the others.
            desired = std[goals.desired]
            least = FIXED_GOAL_SHARE * desired[~is_fixed].min()
            std[goals.desired] = np.where(is_fixed, np.maximum(desired, least), desired)
        return mean, std, spans

    def span_rewards(self, span: float, untrained: float) -> None:
        """c = span / (the goal − the untrained return), set once. Else span / |that return|."""
        goal = self.reward_goal
        gap = abs((goal if goal is not None and goal > untrained else 0.0) - untrained)
        self.reward_scale, self.is_spanned = span / gap if gap else 1.0, True

    def adopt(self, centre: np.ndarray, scale: np.ndarray, count: int) -> None:
        """Take a policy's scaling, as if `count` observations had given it."""
        std = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        self.centre, self.scale, self.count = centre.copy(), scale.copy(), count
        self.mean, self.squared_deviations = centre.copy(), count * np.square(std)
        self.low = np.minimum(self.low, centre - std)
        self.high = np.maximum(self.high, centre + std)
        self.prepare()

    def prepare(self) -> None:
        self.clips = bool(np.isfinite(self.ceiling).any())
        self.rounded = self.centre.astype(self.dtype), self.scale.astype(self.dtype)

    def scaled(self, observations: np.ndarray) -> np.ndarray:
        if self.clips:
            observations = observations.clip(self.floor, self.ceiling).astype(self.dtype)
        if self.config.observations:
            observations = observations - self.rounded[0]
            observations *= self.rounded[1]
        return observations.astype(np.float32, copy=False)

    def apply(self, batch: Transitions, gamma: float) -> Transitions:
        observations, next_observations, actions, rewards, *rest = batch
        if self.reward_zero:
            # (1 − d) / (1 − γ) counts a row's discounted steps, and all that follow a termination.
            shift = self.value_zero(float(np.float32(gamma))) * (1 - batch.discounts.astype(float))
            rewards = (rewards - shift).astype(np.float32)
        scaled = self.scaled(observations), self.scaled(next_observations)
        return Transitions(*scaled, actions, rewards * self.reward_scale, *rest)

    def operation(self) -> Operation:
        """Returns the scaling of observations as a policy's first operation."""
        return Operation("affine", (self.centre, self.scale))

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: torch.tensor(getattr(self, name)) for name in ARRAYS}
        return arrays | {name: getattr(self, name) for name in NUMBERS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in ({"reward_count": state["count"], "reward_zero": 0.0} | state).items():
            setattr(self, name, value.cpu().numpy().copy() if name in ARRAYS else value)
        self.prepare()
