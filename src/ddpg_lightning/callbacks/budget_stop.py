"""A run's budgets. They decide when it ends, and nothing else."""

import math

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.config.schema import DEFAULT_MINUTES


class BudgetStop(pl.Callback):
    """Stops training at the end of the epoch in which a budget runs out."""

    def __init__(
        self,
        max_episodes: int | None = None,
        max_steps: int | None = None,
        max_minutes: float | None = None,
    ) -> None:
        if not (max_episodes or max_steps or max_minutes):
            max_minutes = DEFAULT_MINUTES
        self.max_episodes, self.max_steps = max_episodes or math.inf, max_steps or math.inf
        self.max_seconds = 60 * (max_minutes or math.inf)
        self.spent: str | None = None

    def setup(self, trainer: pl.Trainer, agent: Agent, stage: str) -> None:
        self.dataset = agent.dataset
        self.dataset.set_budget(self.max_steps, self.max_seconds)

    def is_out_of_time(self, by: float = 0.0) -> bool:
        return bool(self.dataset.clock.seconds >= self.max_seconds + by)

    def shares_used(self) -> dict[str, float]:
        return {
            "max_episodes": self.dataset.episodes / self.max_episodes,
            "max_steps": self.dataset.steps / self.max_steps,
            "max_minutes": self.dataset.clock.seconds / self.max_seconds,
        }

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.on_train_epoch_end(trainer, agent)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.spent = next((name for name, used in self.shares_used().items() if used >= 1), None)
        trainer.should_stop |= self.spent is not None
