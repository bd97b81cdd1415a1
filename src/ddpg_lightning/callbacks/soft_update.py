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
        self, tau: float = 0.15, actor_tau: float | None = None, ema_tau: float | None = None
    ) -> None:
        self.rates = {
            "tau": tau,
            "actor_tau": actor_tau or tau,
            "ema_tau": ema_tau or ema_rate(tau),
        }
        self.moves: list[tuple[Tensor, Tensor, float]] = []
        self.copies: list[tuple[Tensor, Tensor]] = []

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        self.moves, self.copies = [], []
        for rate, slow, online in agent.slow_copies():
            self.follow(slow, online, self.rates[rate])

    def follow(self, slow: nn.Module, online: nn.Module, rate: float) -> None:
        for behind, ahead in zip(slow.parameters(), online.parameters(), strict=True):
            self.moves.append((behind, ahead.detach(), rate))
        self.copies += zip(slow.buffers(), online.buffers(), strict=True)

    def on_train_batch_end(
        self, trainer: pl.Trainer, agent: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if agent.updates % agent.block_size == 0:
            for behind, ahead, rate in self.moves:
                behind.lerp_(ahead, rate)
            for behind, ahead in self.copies:
                behind.copy_(ahead)
