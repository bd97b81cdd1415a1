"""Watches training's steps for a reward that depends on the goal beyond `compute_reward`.

What a step would have paid at its own achieved goal cannot depend on the real goal. So it must be
about the same on successes as on the other steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ddpg_lightning.experience.other_goals import Paid

TOLERANCE = 1e-3  # of the largest compute_reward, since observations are rounded
FEWEST_STEPS = 20  # that show the usual range
# Rounding can put a step on the other side of a sparse reward's threshold, but only rarely.
SUCCESSES_PER_MISMATCH = 100


@dataclass
class RewardGuard:
    allows_bonus: bool  # on a step that is no success
    size: float = 0.0
    # Of the steps that neither succeeded nor terminated.
    lowest: float = math.inf
    highest: float = -math.inf
    steps: int = 0
    successes: int = 0
    mismatches: int = 0

    @property
    def has_failed(self) -> bool:
        return SUCCESSES_PER_MISMATCH * self.mismatches > self.successes

    def admits(self, steps: Sequence[Paid]) -> bool:
        """Takes note of these steps, and says whether all of them may be relabelled."""
        self.size = max(self.size, *(each.size for each in steps))
        usual = [each.relabelled for each in steps if not (each.is_success or each.terminated)]
        self.lowest, self.highest = min([self.lowest, *usual]), max([self.highest, *usual])
        self.steps += len(usual)
        if mismatches := sum(map(self.is_mismatch, steps)):
            self.mismatches += mismatches
            return False
        self.successes += sum(each.is_success for each in steps)
        return True

    def is_mismatch(self, step: Paid) -> bool:
        tolerance = TOLERANCE * self.size
        if step.extra > tolerance and not self.allows_bonus:
            return True
        if not step.is_success or self.steps < FEWEST_STEPS:
            return False
        margin = self.highest - self.lowest + tolerance
        is_low = step.relabelled < self.lowest - margin and not step.terminated  # else, a crash
        return is_low or step.relabelled > self.highest + margin
