"""Whether a policy solves its task, by a rule that holds over all the looks that a run takes.

A policy that passes a screening of 20 episodes is tested on further ones. Test k may be wrong with
a chance of 1% / (k (k + 1)), and these chances sum to 1%.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.evaluation.score import spread

RISK = 0.01
# Every test meets a failure that comes in the first share of episodes. Where the run has seen a
# failure and not even one is allowed, it aims at the second.
RARE_SHARE, RARER_SHARE = 0.03, 0.005
SCREENING = (3, 10, 20)  # episodes after which a policy may be dropped
CHECK_EVERY = 20  # and in the test
# A test may last this many times its shortest length, or as many steps as training or as these.
MOST_TIMES, SPARE_STEPS, MOST_EPISODES = 8, 100_000, 10_000
# The shares of its wealth that a bettor stakes, and its weight in the mixture of bettors.
STAKES = np.array([0.99, 0.75, 0.5, 0.25, 0.1, 0.03])
WEIGHTS = np.array([0.5, 0.15, 0.15, 0.1, 0.05, 0.05])
LEAST_LEAD = 0.05  # of the baseline's standard deviation
LEAST_STEADY_LEAD = 0.001  # of its return, where that never varies


class Claim(NamedTuple):
    """The claim that a margin, such as the return minus the threshold, has a mean of at least 0."""

    margins: Sequence[float]  # of each episode, the screening's too
    disaster: float = math.inf  # the margin of the worst one that the run has seen


class SolveTest:
    """A sequential test of claims. A pass needs them all, so several add no risk.

    The mean margin must be z standard errors above 0. No standard error shows a disaster that the
    test has not met, so it then goes on until `log_wealth` rules that out too.
    """

    def __init__(self, number: int, training_steps: int = 0) -> None:
        self.risk = RISK / (number * (number + 1))
        self.fewest_episodes = self.episodes_to_exclude(RARE_SHARE)
        self.most_steps = max(SPARE_STEPS, training_steps)
        self.z = statistics.NormalDist().inv_cdf(1 - self.risk)
        self.episodes = 0  # after the screening, at the last look
        self.is_open, self.is_passed = True, False
        self.is_too_long = False  # whether it closed only since a disaster could not be ruled out

    def episodes_to_exclude(self, share: float) -> int:
        return math.ceil(math.log(self.risk) / math.log(1 - share))

    @property
    def excluded_rate(self) -> float | None:
        """The share of episodes above which a failure would have shown, up to the test's risk."""
        return float(1 - self.risk ** (1 / self.episodes)) if self.episodes else None

    def next_look(self, played: int) -> int:
        """The next count of episodes at which `update` is due."""
        regular = (played // CHECK_EVERY + 1) * CHECK_EVERY
        looks = [*SCREENING, SCREENING[-1] + self.fewest_episodes, regular]
        return min(look for look in looks if look > played)

    def update(self, claims: Sequence[Claim], episode_steps: float) -> None:
        """Pass, fail or stay open. Dropping a policy early can only make a wrong pass rarer."""
        self.episodes = max(0, len(claims[0].margins) - SCREENING[-1])
        affordable = min(MOST_EPISODES, int(self.most_steps / episode_steps))
        most = max(MOST_TIMES * self.fewest_episodes, affordable, self.episodes)
        is_clear = all(self.may_be_clear(claim) for claim in claims)
        self.is_too_long = is_clear and not all(self.may_exclude(each, most) for each in claims)
        self.is_passed = (
            is_clear
            and self.episodes >= self.fewest_episodes
            and all(self.has_excluded(claim) for claim in claims)
        )
        self.is_open = is_clear and not (self.is_passed or self.is_too_long)

    def settle(self, is_passed: bool) -> None:
        self.is_open, self.is_passed = False, is_passed

    def sample(self, claim: Claim) -> np.ndarray:
        """The test's margins, or before it has begun the screening's."""
        return np.array(claim.margins[-self.episodes :] if self.episodes else claim.margins)

    def hoped_for(self, claim: Claim, total: int) -> np.ndarray:
        """The sample, raised as if the episodes still to come go well by one standard error."""
        margins = self.sample(claim)
        total = total if self.episodes else SCREENING[-1]
        return margins + math.sqrt(1 / len(margins) - 1 / total) * spread(margins.tolist())

    def may_be_clear(self, claim: Claim) -> bool:
        """Whether the mean is, or may yet be, z standard errors above 0."""
        total = max(self.fewest_episodes, self.episodes)
        margins = self.hoped_for(claim, total)
        return bool(margins.mean() >= self.z * spread(margins.tolist()) / math.sqrt(total))

    def may_exclude(self, claim: Claim, most: int) -> bool:
        """Whether `most` episodes may be enough to rule out the disaster."""
        worst = min(claim.disaster, *claim.margins)
        if worst >= 0 or not any(claim.margins):
            return True
        return log_wealth(self.hoped_for(claim, most), worst, most) >= -math.log(self.risk)

    def has_excluded(self, claim: Claim) -> bool:
        worst = min(claim.disaster, *claim.margins)
        if worst >= 0:
            return True
        if not any(claim.margins):  # no margin makes up for a failure, so only its rate is bounded
            return self.episodes >= self.episodes_to_exclude(RARER_SHARE)
        return log_wealth(self.sample(claim), worst, self.episodes) >= -math.log(self.risk)


def log_wealth(margins: np.ndarray, worst: float, episodes: int) -> float:
    """The log of a test martingale, after this many episodes with such margins.

    Each bettor's wealth is multiplied by 1 + stake × margin / |worst| in each episode. If no margin
    is below `worst` and their true mean is at most 0, the mixture ever reaches 1 / p with a chance
    of at most p (Ville's inequality).
    """
    growth = np.log1p(np.outer(STAKES, margins / -worst)).mean(axis=1)
    return float(np.logaddexp.reduce(np.log(WEIGHTS) + episodes * growth))


def excluded_text(summaries: Sequence[Mapping[str, Any]]) -> str:
    """Returns a sentence on the failure rate that all these solved runs rule out."""
    if any(each.get("deterministic") for each in summaries):
        return "The simulator was taken to be deterministic, so no rare failure is ruled out."
    # Before summaries held the rate, the shortest test had 100 episodes.
    rates = [each.get("excluded_failure_rate") or 1 - RISK**0.01 for each in summaries]
    rate = f"{math.ceil(1e4 * max(rates)) / 100:g}%"
    return f"The test rules out failures in over {rate} of episodes. Rarer ones could go unseen."


def clear_lead(baseline_returns: Sequence[float]) -> float:
    """The least lead that matters. That of an untrained correction may be certain, yet trivial."""
    least = LEAST_LEAD * spread(baseline_returns) or LEAST_STEADY_LEAD * abs(baseline_returns[0])
    return max(least, math.ulp(0))
