"""When evaluation falls due, and what it may spend. It counts steps, so that runs repeat."""

import math
from dataclasses import dataclass

from ddpg_lightning.evaluation.solve_test import SCREENING
from ddpg_lightning.evaluation.trial import UNRANKED, Rank, Trial

SHARE = 0.25  # of training's steps
FRESH_EPISODES = 5
LOAN_EPISODES = 20  # against later steps, once a training episode has reached the threshold
# A trial starts with enough in hand to score a new best on one episode for this many of training's.
TRAINING_EPISODES_PER_SCORED = 20


@dataclass
class Schedule:
    """An evaluation that only closes a run leaves this alone, so a resumed run keeps its pace."""

    every_steps: int | None
    due_at_step: float = math.inf
    earliest_step: int = 1
    spent_steps: int = 0  # those that count against the share
    seeds_used: int = 0
    merit_to_beat: float = -math.inf
    compliance_to_beat: float = 0.0
    promising_return: float = math.inf  # the baseline's, where the goal is to beat it
    episode_steps: float = 0.0  # of the agent, in the last trial
    is_promising: bool = False  # whether the trial that is due follows such an episode
    is_deterministic: bool = False

    @property
    def to_beat(self) -> Rank:
        is_set = self.merit_to_beat > -math.inf
        return Rank(self.compliance_to_beat, self.merit_to_beat) if is_set else UNRANKED

    @to_beat.setter
    def to_beat(self, rank: Rank) -> None:
        self.compliance_to_beat, self.merit_to_beat = rank

    def episodes_in_hand(self, steps: int, cost: float) -> float:
        return (SHARE * steps - self.spent_steps) / cost

    def consider(
        self, steps: int, cost: float, episodes: tuple[int, int], is_promising: bool
    ) -> None:
        """`cost` is one seed's, and `episodes` the fewest and the most that score a policy."""
        if self.every_steps or steps < self.earliest_step:
            return
        fewest, most = (1, 1) if self.is_deterministic else episodes
        needed = min(most, max(fewest, steps / cost / TRAINING_EPISODES_PER_SCORED))
        if self.episodes_in_hand(steps, cost) + LOAN_EPISODES * is_promising >= needed:
            self.due_at_step, self.is_promising = steps, is_promising

    def follow(self, trial: Trial, steps: int) -> None:
        self.to_beat = max(self.to_beat, trial.rank)
        self.is_deterministic = trial.is_deterministic
        if trial.threshold == "baseline":
            self.promising_return = trial.baseline.mean
        if self.every_steps:
            self.align(self.every_steps, steps)
        else:
            self.spent_steps += trial.steps - trial.testing_steps
            self.episode_steps = trial.agent.steps / trial.agent.episodes
            self.due_at_step, self.earliest_step = math.inf, steps + max(1, trial.agent.steps // 10)

    def keep_fresh(self, last_at_step: int) -> None:
        """A stock callback that watches the score needs one at once, and new ones often."""
        if not self.every_steps:
            self.due_at_step = min(
                self.due_at_step, last_at_step + FRESH_EPISODES * self.episode_steps
            )

    def postpone(self, steps: int, cost: float) -> None:
        """A policy that breaks the simulator must be trained on before it is tried again."""
        self.due_at_step, self.earliest_step = math.inf, steps + round(SCREENING[0] * cost / SHARE)
        if self.every_steps:
            self.align(self.every_steps, steps)

    def align(self, every_steps: int, last_at_step: int) -> None:
        self.due_at_step = (last_at_step // every_steps + 1) * every_steps
