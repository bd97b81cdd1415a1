"""Moves the target networks toward the online networks, between blocks."""

from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.engine.objective import MovingAverage
from ddpg_lightning.experience.transitions import Block

EMA_SPEED = 5


def ema_rate(tau: float) -> float:
    """Returns the rate of five soft updates. At τ itself, the EMA would equal the targets."""
    return 1 - (1 - tau) ** EMA_SPEED


class SoftUpdate(pl.Callback):
    """θ′ ← θ′ + τ (θ − θ′), after each whole block, whose updates are counted across episodes."""

    def __init__(
        self, tau: float = 0.15, actor_tau: float | str | None = None, ema_tau: float | None = None
    ) -> None:
        self.tau, self.actor_tau, self.ema_tau = tau, actor_tau, ema_tau or ema_rate(tau)

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.agent = agent
        agent.dataset.configure(tau=self.tau, actor_tau=self.actor_tau)
        self.moves = [
            (name, MovingAverage(target, online, self.tau))
            for name, target, online in agent.target_networks()
        ]
        # Unless something must see the moment between, the agent moves them as part of a block.
        agent.averages = None if self.are_blocks_watched(trainer, agent) else self.averages

    def on_train_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        agent.averages = None

    def are_blocks_watched(self, trainer: Any, agent: Agent) -> bool:
        others = (each for each in trainer.callbacks if each is not self)
        return (
            type(self) is not SoftUpdate
            or not type(agent).__module__.startswith("ddpg_lightning.")
            or isinstance(trainer.limit_train_batches, int)
            or any(
                getattr(getattr(each, hook), "__func__", None) is not getattr(pl.Callback, hook)
                for each in others
                for hook in ("on_train_batch_start", "on_train_batch_end")
            )
        )

    def on_train_batch_end(
        self, trainer: pl.Trainer, agent: Agent, outputs: Any, batch: Block, batch_idx: int
    ) -> None:
        if agent.updates % agent.block_size == 0 and not agent.averages:
            agent.engine.move(self.averages())

    def averages(self) -> list[MovingAverage]:
        """Returns the moving averages, with their current rates."""
        actor_tau = self.agent.hyperparameters.actor_tau
        rates = {"tau": self.tau, "actor_tau": actor_tau, "ema_tau": self.ema_tau}
        for name, average in self.moves:
            average.rate = rates[name]
        return [average for _, average in self.moves]
