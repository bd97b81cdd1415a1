"""When evaluation falls due, and what it may spend. It counts steps, so that runs repeat."""

import math
from dataclasses import dataclass
from typing import Any

from ddpg_lightning.evaluation.candidate import UNRANKED, Candidate, Rank
from ddpg_lightning.evaluation.solve_test import SCREENING

SHARE = 0.25  # of training's steps
FRESH_EPISODES = 5
LOAN_EPISODES = 20  # against later steps, once a training episode has reached the threshold
# An evaluation waits until its budget covers one episode for this many of training's.
TRAINING_EPISODES_PER_SCORED = 20
PREVIEW_STEP = 2000  # before it, a first score would be of little but the warm-up


@dataclass
class EvaluationSchedule:
    """Decides when to evaluate.

    An evaluation that only closes a run leaves this alone, so a resumed run keeps to it.
    """

    every_steps: int | None
    due_at_step: float = math.inf
    earliest_step: int = 1
    spent_steps: int = 0  # those that count against the share
    seeds_used: int = 0
    score_to_beat: float = -math.inf
    compliance_to_beat: float = 0.0
    promising_return: float = math.inf  # the baseline's, where the goal is to beat it
    episode_steps: float = 0.0  # of the agent, in the last evaluation
    is_promising: bool = False  # whether the evaluation that is due follows such an episode
    is_deterministic: bool = False

    @property
    def to_beat(self) -> Rank:
        is_set = self.score_to_beat > -math.inf
        return Rank(self.compliance_to_beat, self.score_to_beat) if is_set else UNRANKED

    @to_beat.setter
    def to_beat(self, rank: Rank) -> None:
        self.compliance_to_beat, self.score_to_beat = rank

    def episodes_left(self, steps: int, cost: float) -> float:
        """The remaining budget, in episodes of this cost."""
        return (SHARE * steps - self.spent_steps) / cost

    def consider(
        self, steps: int, cost: float, episodes: tuple[int, int], is_promising: bool
    ) -> None:
        """Makes an evaluation due, if the budget covers one.

        `cost` is one seed's, and `episodes` the fewest and the most that score a policy.
        """
        if self.every_steps or steps < self.earliest_step:
            return
        fewest, most = (1, 1) if self.is_deterministic else episodes
        needed = min(most, max(fewest, steps / cost / TRAINING_EPISODES_PER_SCORED))
        if self.episodes_left(steps, cost) + LOAN_EPISODES * is_promising >= needed:
            self.due_at_step, self.is_promising = steps, is_promising

    def previews(self, steps: int, cost: float, fewest: int) -> bool:
        """Whether one seed should give an early score, since an evaluation needs many."""
        is_far_off = not self.every_steps and fewest > SCREENING[0]
        return (
            is_far_off
            and steps >= PREVIEW_STEP
            and 1 <= self.episodes_left(steps, cost) < fewest / 2
        )

    def follow(self, candidate: Candidate, steps: int, confirming_steps: int) -> None:
        """Charge an evaluation to the budget, and set when the next may come."""
        self.is_deterministic = candidate.is_deterministic
        if candidate.threshold == "baseline":
            self.promising_return = candidate.baseline.mean
        if self.every_steps:
            self.align(self.every_steps, steps)
        else:
            self.spent_steps += candidate.steps - candidate.testing_steps
            # Near the threshold, waiting to pay for a confirmation would only delay solving.
            self.spent_steps += 0 if candidate.testing_steps else confirming_steps
            self.episode_steps = candidate.agent.steps / candidate.agent.episodes
            self.due_at_step = math.inf
            self.earliest_step = steps + max(1, candidate.agent.steps // 10)

    def keep_fresh(self, last_at_step: int) -> None:
        """Schedules scores early and often, for a stock callback that monitors them."""
        if not self.every_steps:
            self.due_at_step = min(
                self.due_at_step, last_at_step + FRESH_EPISODES * self.episode_steps
            )

    def postpone(self, steps: int, cost: float) -> None:
        """Delays the next evaluation, after a policy under which the simulator failed."""
        self.due_at_step, self.earliest_step = math.inf, steps + round(SCREENING[0] * cost / SHARE)
        if self.every_steps:
            self.align(self.every_steps, steps)

    def align(self, every_steps: int, last_at_step: int) -> None:
        self.due_at_step = (last_at_step // every_steps + 1) * every_steps

    def resumed(self, state: dict[str, Any], last_at_step: int) -> "EvaluationSchedule":
        """The schedule of a checkpoint, with this one's `every_steps`."""
        renamed = {"merit_to_beat": "score_to_beat"}
        saved = EvaluationSchedule(**{renamed.get(key, key): value for key, value in state.items()})
        if saved.every_steps != self.every_steps or "spent_steps" not in state:
            saved.align(self.every_steps or 1, last_at_step)
            saved.spent_steps = round(SHARE * last_at_step)
        saved.every_steps = self.every_steps
        return saved
