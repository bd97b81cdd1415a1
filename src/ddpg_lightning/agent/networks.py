"""The built-in actor and critics."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

LAYER_NORM_EPSILON = 1e-5
# A small last layer starts actions and values near zero (Lillicrap et al. 2016).
LAST_LAYER_BOUND = 3e-3


class Layer(NamedTuple):
    """Views of one layer's parameters, for M members."""

    weight: Tensor  # [M, inputs, outputs]
    bias: Tensor  # [M, 1, outputs]
    norm: tuple[Tensor, Tensor] | None  # LayerNorm's gain and shift, shaped like the bias


class StackedMLP(nn.Module):
    """M independent ReLU networks of one shape, run as one batched computation.

    All parameters lie in `weights[M, P]`, so Adam and a soft update are one operation each, and
    the fused back end works on the same memory. A row holds, layer after layer: the weight
    matrix [inputs, outputs], the bias and, in a hidden layer with LayerNorm, its gain and shift.
    """

    def __init__(self, sizes: Sequence[int], members: int, layer_norm: bool) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        self.layer_norm = layer_norm
        pieces = []
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            last = depth == len(sizes) - 2
            bound = LAST_LAYER_BOUND if last else inputs**-0.5
            pieces.append(torch.empty(members, inputs * outputs).uniform_(-bound, bound))
            pieces.append(torch.empty(members, outputs).uniform_(-bound, bound))
            if layer_norm and not last:
                pieces += [torch.ones(members, outputs), torch.zeros(members, outputs)]
        self.piece_sizes = [piece.shape[1] for piece in pieces]
        self.weights = nn.Parameter(torch.cat(pieces, dim=1))

    def layers(self, weights: Tensor) -> list[Layer]:
        """Cut some rows of `weights` into layers."""
        pieces = iter(weights.unsqueeze(1).split(self.piece_sizes, dim=2))
        layers = []
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(self.sizes)):
            weight, bias = next(pieces).view(-1, inputs, outputs), next(pieces)
            normed = self.layer_norm and depth < len(self.sizes) - 2
            layers.append(Layer(weight, bias, (next(pieces), next(pieces)) if normed else None))
        return layers

    def run(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """[N, inputs] → [M, N, outputs], for the members whose rows are in `weights`."""
        *hidden, last = self.layers(weights)
        x = inputs.expand(len(weights), -1, -1)
        for weight, bias, norm in hidden:
            x = torch.baddbmm(bias, x, weight)
            if norm is not None:
                gain, shift = norm
                x = functional.layer_norm(x, x.shape[-1:], eps=LAYER_NORM_EPSILON)
                x = torch.addcmul(shift, x, gain)
            x = x.relu_()
        return torch.baddbmm(last.bias, x, last.weight)


class Actor(StackedMLP):
    def __init__(
        self, observation_size: int, action_size: int, hidden: Sequence[int], layer_norm: bool
    ) -> None:
        super().__init__([observation_size, *hidden, action_size], 1, layer_norm)

    def forward(self, observations: Tensor) -> Tensor:
        """[N, observation] → [N, action], before tanh."""
        return self.run(self.weights, observations).squeeze(0)


class Critics(StackedMLP):
    def __init__(
        self,
        observation_size: int,
        action_size: int,
        hidden: Sequence[int],
        layer_norm: bool,
        count: int,
    ) -> None:
        super().__init__([observation_size + action_size, *hidden, 1], count, layer_norm)

    def forward(self, observations: Tensor, actions: Tensor, only: int | None = None) -> Tensor:
        """Q of each critic, [K, N], or of one, [1, N]."""
        weights = self.weights if only is None else self.weights[only : only + 1]
        return self.run(weights, torch.cat([observations, actions], dim=1)).squeeze(2)
