"""The built-in actor and critics, from one description of their layers."""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

LAYER_NORM_EPSILON = 1e-5
# A small last layer starts actions and values near zero (Lillicrap et al. 2016).
LAST_LAYER_BOUND = 3e-3
# By number: the name of its operation in a policy, and its torch form.
NO_ACTIVATION, RELU, ELU = range(3)
ACTIVATIONS = {RELU: ("relu", torch.relu_), ELU: ("elu", functional.elu_)}
Network = TypeVar("Network", bound=nn.Module)


class Layer(NamedTuple):
    """A layer's shape. Its parameters are weights [inputs, outputs], bias, any gain and shift."""

    inputs: int
    outputs: int
    is_normed: bool
    activation: int

    @property
    def piece_sizes(self) -> list[int]:
        return [self.inputs * self.outputs, *[self.outputs] * (3 if self.is_normed else 1)]


def mlp(
    inputs: int, hidden: Sequence[int], outputs: int, layer_norm: bool, activation: int = RELU
) -> tuple[Layer, ...]:
    sizes = [inputs, *hidden]
    layers = [Layer(*pair, layer_norm, activation) for pair in itertools.pairwise(sizes)]
    return *layers, Layer(sizes[-1], outputs, False, NO_ACTIVATION)


class StackedMLP(nn.Module):
    """M independent networks of one shape, run as one batched computation.

    All parameters lie in `weights[M, P]`, layer after layer, so Adam and a soft update are one
    operation each.
    """

    def __init__(
        self, layers: tuple[Layer, ...], members: int = 1, starts_small: bool = True
    ) -> None:
        super().__init__()
        self.layers = layers
        self.piece_sizes = [size for layer in layers for size in layer.piece_sizes]
        weights = torch.zeros(members, sum(self.piece_sizes))
        for layer, (weight, bias, *norm) in self.cut(weights):
            bound = LAST_LAYER_BOUND if starts_small and layer is layers[-1] else layer.inputs**-0.5
            weight.uniform_(-bound, bound)
            bias.uniform_(-bound, bound)
            if norm:
                norm[0].fill_(1)
        self.weights = nn.Parameter(weights)

    def cut(self, weights: Tensor) -> list[tuple[Layer, list[Tensor]]]:
        """Views of some rows of `weights`: [M, inputs, outputs] and then [M, 1, outputs] each."""
        pieces = iter(weights.unsqueeze(1).split(self.piece_sizes, dim=2))
        return [
            (layer, [next(pieces).view(len(weights), -1, layer.outputs) for _ in layer.piece_sizes])
            for layer in self.layers
        ]

    def run(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """[N, inputs] → [M, N, outputs], for the members whose rows are in `weights`."""
        x = inputs.expand(len(weights), -1, -1)
        for layer, (weight, bias, *norm) in self.cut(weights):
            x = torch.baddbmm(bias, x, weight)
            if norm:
                gain, shift = norm
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
                x = torch.addcmul(shift, x, gain)
            if layer.activation:
                x = ACTIVATIONS[layer.activation][1](x)
        return x


class Actor(StackedMLP):
    def forward(self, observations: Tensor) -> Tensor:
        """[N, observation] → [N, action], before tanh."""
        return self.run(self.weights, observations).squeeze(0)


class Critics(StackedMLP):
    def forward(self, observations: Tensor, actions: Tensor, only: int | None = None) -> Tensor:
        """The output of each critic, [K, N], or of one, [1, N]. Bins add a last axis."""
        weights = self.weights if only is None else self.weights[only : only + 1]
        return self.run(weights, torch.cat([observations, actions], dim=1)).squeeze(2)

    def output_biases(self) -> list[Tensor]:
        return [self.weights.data[:, -self.layers[-1].outputs :]]


def target_network(network: Network) -> Network:
    """A copy that gets no gradients."""
    copied = copy.deepcopy(network).requires_grad_(False)
    # Ours has no modes, and Lightning warns of any module that it finds in eval mode.
    is_ours = all(isinstance(each, StackedMLP) for each in list(copied.children()) or [copied])
    return copied if is_ours else copied.eval()
