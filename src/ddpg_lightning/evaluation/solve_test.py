"""Whether a policy solves its task, by a rule that holds over all the looks that a run takes.

A policy that looks good on 20 episodes gets an attempt on further ones. Attempt k may be wrong
with a chance of 1% / (k (k + 1)), and these chances sum to 1%.
"""

import math
import statistics
from collections.abc import Sequence

from ddpg_lightning.evaluation.score import spread

RISK = 0.01
# No spread shows a disaster that has not yet come, so an attempt is long enough to meet one that
# comes in this share of episodes.
RARE_SHARE = 0.03
SCREENING = (3, 10, 20)  # episodes after which a policy may be dropped
CHECK_EVERY = 20  # and in an attempt
LEAST_LEAD = 0.05  # of the baseline's standard deviation
LEAST_STEADY_LEAD = 0.001  # of its return, where that never varies


class SolveTest:
    """The mean of an attempt's episodes, less z standard errors, must reach the threshold."""

    def __init__(self, attempt: int) -> None:
        risk = RISK / (attempt * (attempt + 1))
        self.episodes = math.ceil(math.log(risk) / math.log(1 - RARE_SHARE))
        self.z = statistics.NormalDist().inv_cdf(1 - risk)
        self.is_open, self.is_attempt, self.is_passed = True, False, False

    def update(
        self,
        scores: Sequence[float],
        threshold: float,
        rooms: Sequence[Sequence[float | None]] = (),
    ) -> None:
        """After each episode. Dropping a policy early can only make a wrong pass rarer.

        `rooms` has each bound's room in each episode. A pass needs all, so they add no risk.
        """

        def all_in_reach(first: int, total: int) -> bool:
            given = [[each for each in room[first:] if each is not None] for room in rooms]
            left = total - len(scores[first:])
            return self.is_in_reach(scores[first:], total, threshold) and all(
                self.is_in_reach(room, len(room) + left, 0.0) if room else left > 0
                for room in given
            )

        attempted = len(scores) - SCREENING[-1]
        if len(scores) in SCREENING:
            self.is_open = all_in_reach(0, SCREENING[-1])
        elif attempted > 0:
            self.is_attempt, is_last = True, attempted == self.episodes
            if is_last or attempted % CHECK_EVERY == 0:
                is_in_reach = all_in_reach(SCREENING[-1], self.episodes)
                self.is_open, self.is_passed = is_in_reach and not is_last, is_in_reach and is_last

    def settle(self, is_passed: bool) -> None:
        self.is_open, self.is_passed = False, is_passed

    def next_look(self, played: int) -> int:
        """The next count of episodes at which `update` may decide."""
        last = SCREENING[-1] + self.episodes
        looks = [*SCREENING, *range(SCREENING[-1], last, CHECK_EVERY), last]
        return min(look for look in looks if look > played)

    def is_in_reach(self, scores: Sequence[float], total: int, threshold: float) -> bool:
        """If the episodes still to come go well: by one standard error of the final mean."""
        hope = math.sqrt(1 / len(scores) - 1 / total)
        doubt = self.z / math.sqrt(total if self.is_attempt else self.episodes)
        return statistics.fmean(scores) + (hope - doubt) * spread(scores) >= threshold


def clear_lead(baseline_returns: Sequence[float]) -> float:
    """A lead may be certain yet too small to matter, as that of an untrained correction is."""
    least = LEAST_LEAD * spread(baseline_returns) or LEAST_STEADY_LEAD * abs(baseline_returns[0])
    return max(least, math.ulp(0))
