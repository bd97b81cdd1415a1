"""What a term may add to an update, and how a minibatch reaches it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ddpg_lightning.engine.objective import Batch, Forward
from ddpg_lightning.experience.transitions import Block, Transitions


def transitions_in(batch: Batch, prefix: str = "") -> Transitions:
    return Transitions._make(batch.get(prefix + name) for name in Transitions._fields)


class Choice(NamedTuple):
    """The actor's actions in some states, and the features that the critics read of them."""

    observations: Tensor
    actions: Tensor
    features: Tensor


class Work(NamedTuple):
    """Steps before the actor's, [updates, ...] tensors that join the batch, and steps after it."""

    steps: tuple[Forward, ...] = ()
    columns: Mapping[str, Tensor] = {}
    later_steps: tuple[Forward, ...] = ()


class Term:
    """An optional part of the update. Each method does nothing until it is overridden."""

    networks: Mapping[str, nn.Module] = {}  # they become the agent's, under these names

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return []

    def trained_with_actor(self) -> list[nn.Module]:
        """Modules that the actor's optimiser moves too."""
        return []

    def curves(self) -> dict[str, float]:
        return {}

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        """Returns its target networks, each with the network that it follows at the rate τ."""
        return []

    def work(self, block: Block) -> Work:
        return Work()

    def actor_values(
        self, values: Tensor, batch: Batch, choice: Choice, results: dict[str, Tensor]
    ) -> Tensor:
        """What the actor maximises in place of these values, [K, N].

        What it adds to `results` joins the batch, for the later steps.
        """
        return values

    def actor_loss(self, batch: Batch, outputs: Tensor) -> Tensor | float:
        """What is added to the actor's loss, given its outputs before tanh."""
        return 0.0
