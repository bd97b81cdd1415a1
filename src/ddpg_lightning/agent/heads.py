"""Value heads: how a critic's output stands for Q. Both back ends fit outputs to outputs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

MOST_COMPRESSED = 60
SPREAD = 0.75  # σ of a categorical target, in bins
MARGIN = 0.15  # of the range of returns, on each side
PRIOR_SLOPE = 0.5  # for each bin
EVEN_WITHIN = 2.0  # bins widen beyond this size of Q


class ValueHead:
    """The output is Q."""

    bins = 1
    support = torch.zeros(1)  # the value of each bin, where there are several

    def cover(self, lowest: float, highest: float) -> None:
        """The discounted returns seen so far lie between these."""

    def on_targets_scale(self, outputs: Tensor) -> Tensor:
        return outputs

    def climbed(self, outputs: Tensor) -> Tensor:
        """What the actor raises."""
        return outputs

    def to_output(self, values: Tensor) -> Tensor:
        return values

    def to_value(self, outputs: Tensor) -> Tensor:
        return outputs


@dataclass
class CompressedHead(ValueHead):
    """c · asinh(Q / c) below 0, else Q. After the transformed targets of Pohlen et al. 2018."""

    scale: float

    def to_output(self, values: Tensor) -> Tensor:
        return torch.where(values < 0, self.scale * torch.asinh(values / self.scale), values)

    def to_value(self, outputs: Tensor) -> Tensor:
        # An output far below any target would otherwise overflow.
        below = (outputs / self.scale).clamp_(min=-MOST_COMPRESSED)
        return torch.where(outputs < 0, self.scale * torch.sinh(below), outputs)


class CategoricalHead(ValueHead):
    """Logits over bins, fitted to a Gaussian around the target (Farebrother et al. 2024).

    The bins are even in x = asinh(Q / c), so they are fine near 0 however far the returns reach.
    Q is their mean, which is unbiased: for ε ~ N(0, σ²), E sinh(x + ε) = e^(σ²/2) sinh x.
    """

    def __init__(self, bins: int) -> None:
        self.bins = bins
        self.cover(-1, 1)

    def cover(self, lowest: float, highest: float) -> None:
        low, high = (math.asinh(each / EVEN_WITHIN) for each in (lowest, highest))
        margin = MARGIN * (high - low) or 1
        self.first, self.width = low - margin, (high - low + 2 * margin) / (self.bins - 1)
        unbiased = EVEN_WITHIN * math.exp(-((SPREAD * self.width) ** 2) / 2)
        self.support = unbiased * torch.sinh(self.first + self.width * torch.arange(self.bins))

    def to_output(self, values: Tensor) -> Tensor:
        """The place among the bins."""
        places = (torch.asinh(values / EVEN_WITHIN) - self.first) / self.width
        return places.clamp_(0, self.bins - 1)

    def to_value(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) @ self.support.to(outputs.device)

    def climbed(self, outputs: Tensor) -> Tensor:
        return self.to_value(outputs)

    def near_zero(self) -> Tensor:
        """Logits whose mean is about 0."""
        return -PRIOR_SLOPE * (torch.arange(self.bins) + self.first / self.width).abs()

    def on_targets_scale(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) @ torch.arange(self.bins).to(outputs)


def cross_entropy(logits: Tensor, places: Tensor) -> Tensor:
    """[K, N, bins] and [K, N] → [K]."""
    distances = (torch.arange(logits.shape[-1]).to(places) - places.unsqueeze(-1)) / SPREAD
    wanted = (-distances.square() / 2).softmax(-1)
    return -(wanted * logits.log_softmax(-1)).sum(-1).mean(dim=1)
