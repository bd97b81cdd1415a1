"""The inner loop: fit the critics to given targets, and move the actor. This is its torch form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.losses import actor_loss, consensus_terms
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError


@dataclass(frozen=True)
class Learner:
    """What an inner loop changes, in place."""

    actor: nn.Module
    critics: nn.Module
    critic_loss: Callable[[Tensor, Tensor], Tensor]
    actor_optimizer: torch.optim.Optimizer
    critic_optimizer: torch.optim.Optimizer


class BlockLosses(NamedTuple):
    """Means over a block's updates and the critics, each taken before its step."""

    critic: float
    actor: float | None  # None where the actor did not move
    mean_error: float
    own_error: float
    disagreement: float


class InnerLoop(Protocol):
    def actions(self, actor: nn.Module, observations: Tensor) -> Tensor:
        """tanh of an actor's output, [N, action], without gradients."""

    def values(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        """Q of each critic, [K, N], without gradients."""

    def fit(
        self, learner: Learner, observations: Tensor, actions: Tensor, targets: Tensor, done: int
    ) -> BlockLosses:
        """Make U updates, after `done` earlier ones.

        Shapes: observations [U, batch, observation], actions [U, batch, action] and
        targets [K, U, batch]. None need be contiguous.
        """


class TorchLoop:
    def __init__(self, config: Config) -> None:
        self.actor_config = config.actor
        self.critic_count = config.critics.count

    @torch.no_grad()
    def actions(self, actor: nn.Module, observations: Tensor) -> Tensor:
        return torch.tanh(actor(observations))

    @torch.no_grad()
    def values(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        values: Tensor = critics(observations, actions)
        return values

    def fit(
        self, learner: Learner, observations: Tensor, actions: Tensor, targets: Tensor, done: int
    ) -> BlockLosses:
        values, critic_losses, actor_losses = [], [], []
        minibatches = zip(observations, actions, targets.unbind(1), strict=True)
        for update, (observation, action, target) in enumerate(minibatches, start=done + 1):
            value = learner.critics(observation, action)
            losses = learner.critic_loss(value, target)
            if losses.ndim > 1:
                raise InputError(
                    f"loss.name: the loss has shape {list(losses.shape)}, not [K]. "
                    "Average it over the batch."
                )
            loss = losses.sum()
            descend(learner.critic_optimizer, loss)
            values.append(value.detach())
            critic_losses.append(loss.detach())
            if update % self.actor_config.every == 0:
                actor_losses.append(self.move_actor(learner, observation, update))

        terms = consensus_terms(torch.cat(values, dim=1), targets.flatten(1)).mean(dim=1)
        return BlockLosses(
            torch.stack(critic_losses).mean().item() / self.critic_count,
            torch.stack(actor_losses).mean().item() if actor_losses else None,
            *terms.tolist(),
        )

    def move_actor(self, learner: Learner, observations: Tensor, update: int) -> Tensor:
        turn = update // self.actor_config.every % self.critic_count
        climbed = {"first": 0, "each": turn, "mean": None}[self.actor_config.ascends]
        pre_tanh = learner.actor(observations)
        values = learner.critics(observations, pre_tanh.tanh(), climbed)
        loss = actor_loss(values, pre_tanh, self.actor_config.saturation_penalty)
        descend(learner.actor_optimizer, loss)
        return loss.detach()


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step down the loss, in this optimiser's parameters alone. No gradient is left."""
    parameters = [each for each in optimizer.param_groups[0]["params"] if each.requires_grad]
    torch.autograd.backward(loss, inputs=parameters)
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None
