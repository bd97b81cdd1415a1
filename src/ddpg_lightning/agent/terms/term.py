"""What a term may add to an update, and how a minibatch reaches it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ddpg_lightning.engine.objective import Batch, Forward
from ddpg_lightning.experience.transitions import Block, Transitions


def transitions_in(batch: Batch, prefix: str = "") -> Transitions:
    return Transitions._make(batch.get(prefix + name) for name in Transitions._fields)


class Work(NamedTuple):
    """Steps that come before the actor's, and [updates, ...] tensors that join the batch."""

    steps: tuple[Forward, ...] = ()
    columns: Mapping[str, Tensor] = {}


class Term:
    """Each method does nothing until it is overridden."""

    networks: Mapping[str, nn.Module] = {}  # they become the agent's, under these names

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return []

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each with the network that it follows, at the rate τ."""
        return []

    def work(self, block: Block) -> Work:
        return Work()

    def actor_values(
        self, values: Tensor, batch: Batch, observations: Tensor, features: Tensor
    ) -> Tensor:
        """What the actor maximises in place of these values, [K, N]."""
        return values

    def actor_loss(self, batch: Batch, actions: Tensor) -> Tensor | float:
        """What is added to the actor's loss."""
        return 0.0
