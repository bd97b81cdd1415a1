"""Moves the slow copies toward the online networks, between blocks."""

from typing import Any

import pytorch_lightning as pl
from torch import Tensor, nn

EMA_SPEED = 5


def ema_rate(tau: float) -> float:
    """As far as five soft updates go; at the targets' own rate the EMA would equal them."""
    return 1 - (1 - tau) ** EMA_SPEED


class SoftUpdate(pl.Callback):
    """θ′ ← θ′ + τ (θ − θ′), after each whole block, whose updates are counted across episodes."""

    def __init__(
        self, tau: float = 0.15, actor_tau: float | str | None = None, ema_tau: float | None = None
    ) -> None:
        self.tau, self.actor_tau, self.ema_tau = tau, actor_tau, ema_tau or ema_rate(tau)
        self.moves: list[tuple[Tensor, Tensor, str]] = []
        self.copies: list[tuple[Tensor, Tensor]] = []

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        self.agent, self.moves, self.copies = agent, [], []
        agent.dataset.configure(tau=self.tau, actor_tau=self.actor_tau)
        for rate, slow, online in agent.slow_copies():
            self.follow(slow, online, rate)
        agent.between_blocks = None if self.are_blocks_watched(trainer, agent) else self.move

    def on_train_end(self, trainer: pl.Trainer, agent: Any) -> None:
        agent.between_blocks = None

    def are_blocks_watched(self, trainer: Any, agent: Any) -> bool:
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

    def follow(self, slow: nn.Module, online: nn.Module, rate: str) -> None:
        for behind, ahead in zip(slow.parameters(), online.parameters(), strict=True):
            self.moves.append((behind, ahead.detach(), rate))
        self.copies += zip(slow.buffers(), online.buffers(), strict=True)

    def on_train_batch_end(
        self, trainer: pl.Trainer, agent: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if agent.updates % agent.block_size == 0:
            self.move()

    def move(self) -> None:
        actor_tau = self.agent.hyperparameters.actor_tau
        rates = {"tau": self.tau, "actor_tau": actor_tau, "ema_tau": self.ema_tau}
        for behind, ahead, rate in self.moves:
            behind.lerp_(ahead, rates[rate])
        for behind, ahead in self.copies:
            behind.copy_(ahead)
