"""When the next evaluation falls due. It counts steps, so that runs repeat."""

import math
from dataclasses import dataclass

from ddpg_lightning.evaluation.evaluator import Trial
from ddpg_lightning.evaluation.solve_test import SCREENING


@dataclass
class Schedule:
    """An evaluation that only closes a run leaves this alone, so a resumed run keeps its pace."""

    every_steps: int | None
    due_at_step: int = 1
    earliest_step: int = 1  # to which a promising training episode brings that forward
    seeds_used: int = 0
    merit_to_beat: float = -math.inf
    promising_return: float = math.inf  # the baseline's, where the goal is to beat it

    def follow(self, trial: Trial, steps: int) -> None:
        score = trial.agent
        self.merit_to_beat = max(self.merit_to_beat, trial.merit)
        if trial.threshold == "baseline":
            self.promising_return = trial.baseline.mean
        if self.every_steps:
            self.align(self.every_steps, steps)
        elif trial.test and not trial.is_cut_short:
            self.earliest_step = steps + max(1, score.steps // 10)
            screening = SCREENING[0] * score.steps // score.episodes
            self.due_at_step = max(self.earliest_step, steps + screening)
        else:
            self.earliest_step = self.due_at_step = steps + max(1, score.steps // 2)

    def align(self, every_steps: int, last_at_step: int) -> None:
        self.earliest_step = self.due_at_step = (last_at_step // every_steps + 1) * every_steps
