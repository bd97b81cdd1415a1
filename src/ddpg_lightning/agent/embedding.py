"""A state-action embedding for the critics, after TD7's (Fujimoto et al. 2023).

f embeds an observation, and g predicts from that and an action what f gives one step later.
"""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.base import descend
from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp

LEARNING_RATE = 5e-4
EPSILON = 1e-8


def in_torch(network: StackedMLP, *inputs: Tensor) -> Tensor:
    return network.run(network.weights, torch.cat(inputs, dim=1))[0]


def to_unit_size(z: Tensor) -> Tensor:
    """z over its root mean square, so that shrinking f cannot lower the loss."""
    return z * (z.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()


class Encoder(nn.Module):
    def __init__(self, observations: int, actions: int, size: int) -> None:
        super().__init__()
        width = 2 * size
        self.f = StackedMLP(mlp(observations, [width], size, True, ELU), starts_small=False)
        self.g = StackedMLP(mlp(actions + size, [width] * 2, size, True, ELU), starts_small=False)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        """[a, g, f], which a critic reads in the action's place."""
        state = to_unit_size(in_torch(self.f, observations))
        return torch.cat([actions, in_torch(self.g, actions, state), state], dim=1)

    def loss(self, observations: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        """(g(a, f(s)) − f(s′))², with no gradient through s′."""
        goal = to_unit_size(in_torch(self.f, successors)).detach()
        predicted = in_torch(self.g, actions, to_unit_size(in_torch(self.f, observations)))
        return (predicted - goal).square().mean()


def fit_encoder(encoder: Encoder, optimizer: torch.optim.Optimizer, *steps: Tensor) -> None:
    """`steps` are observations, actions and their successors, each [U, batch, ...]."""
    for batch in zip(*steps, strict=True):
        descend(optimizer, encoder.loss(*batch))
