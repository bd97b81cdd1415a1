"""Behaviour cloning: the term that keeps the actor near a controller's action, or a logged one."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.terms.term import Term, Work
from ddpg_lightning.engine.objective import Batch
from ddpg_lightning.experience.transitions import Block

PERTURBATION = 0.05
# An untrained critic is flat, and the other terms of the loss must not take over.
LEAST_GRADIENT = 0.05


def imitation_loss(actions: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The mean of w ‖a − a*‖²."""
    return (weights * (actions - targets).square().sum(dim=1)).mean()


def gradient_size(values: Callable[[Tensor], Tensor], actions: Tensor) -> float:
    """The root mean square of ∂Q/∂a over samples and components, by one random difference each."""
    shifts = PERTURBATION * (2 * torch.randint_like(actions, 2) - 1)
    change = (values(actions + shifts) - values(actions - shifts)) / (2 * PERTURBATION)
    return max(LEAST_GRADIENT, float((change.square().mean() / actions.shape[1]).sqrt()))


class Imitation(Term):
    """Behaviour cloning, weighted by the size of Q's gradient so that it suits any reward."""

    def __init__(self, target_actor: nn.Module, values: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.target_actor, self.values = target_actor, values

    def actor_loss(self, batch: Batch, outputs: Tensor) -> Tensor | float:
        if "cloning_weights" not in batch:
            return 0.0
        return imitation_loss(outputs.tanh(), batch["imitation_targets"], batch["cloning_weights"])

    def work(self, block: Block) -> Work:
        if (weights := block.transitions.imitation_weights) is None:
            return Work()
        if block.cloning_weight:
            observations = block.transitions.observations[0]
            values = functools.partial(self.values, observations)
            weights = weights * gradient_size(values, self.target_actor(observations).tanh())
        return Work((), {"cloning_weights": block.cloning_weight * weights})
