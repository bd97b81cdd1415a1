"""Stops once an evaluation shows that the task is solved."""

from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.solve_test import SolveTest


class ThresholdStop(pl.Callback):
    def __init__(self, threshold: float | str | None = "auto") -> None:
        """A return, `auto` for the environment's own, or `baseline` for a clear lead over that."""
        if isinstance(threshold, str) and threshold not in ("auto", "baseline"):
            raise InputError(f"a threshold is a number, 'auto' or 'baseline'; got {threshold!r}")
        self.threshold = threshold if isinstance(threshold, str | None) else float(threshold)
        self.tests = 0
        self.solved_threshold: float | str | None = None

    @property
    def solved(self) -> bool:
        return self.threshold is not None and self.solved_threshold == self.threshold

    def setup(self, trainer: Any, agent: Agent, stage: str) -> None:
        if not any(hasattr(each, "best_policy") for each in trainer.callbacks):
            raise InputError("ThresholdStop needs an Evaluation among the callbacks")
        if self.threshold == "auto":
            self.threshold = agent.dataset.collector.simulator.threshold

    def next_test(self, training_steps: int) -> SolveTest | None:
        return None if self.threshold is None else SolveTest(self.tests + 1, training_steps)

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        trainer.should_stop |= self.solved

    def on_evaluation(
        self, trainer: pl.Trainer, agent: Agent, candidate: Candidate, is_best: bool
    ) -> None:
        # One that the clock left open is played again on resuming.
        if candidate.test and candidate.test.episodes and not candidate.test.is_open:
            self.tests += 1
        if is_best:
            self.solved_threshold = self.threshold if candidate.solves else None
        trainer.should_stop |= self.solved

    def state_dict(self) -> dict[str, Any]:
        return {"solved_threshold": self.solved_threshold, "attempts": self.tests}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.solved_threshold, self.tests = state["solved_threshold"], state["attempts"]
