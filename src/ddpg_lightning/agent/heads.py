"""Value heads: how a critic's output stands for Q."""

import inspect
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.losses import CriticLoss

MOST_COMPRESSED = 60
SPREAD = 0.75  # σ of a categorical target, in bins
MARGIN = 0.15  # of the range of returns, on each side
PRIOR_DECAY = 0.5  # for each bin
EVEN_WITHIN = 2.0  # bins widen beyond this size of Q


class ValueHead(nn.Module):
    """The plain head, whose output is Q itself."""

    bins = 1

    def cover(self, lowest: float, highest: float) -> None:
        """Widens the head's range, if it has one, to hold these values."""

    def to_output(self, values: Tensor) -> Tensor:
        return values

    def to_value(self, outputs: Tensor) -> Tensor:
        return outputs

    def maximised(self, outputs: Tensor) -> Tensor:
        """What the actor raises."""
        return outputs

    def on_targets_scale(self, outputs: Tensor) -> Tensor:
        """One number for each, in the units of `to_output`."""
        return outputs

    def loss(self, loss: Callable[..., Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
        """Each critic's loss, [K], for TD targets in units of Q."""
        return loss(outputs, self.to_output(targets))


class CompressedHead(ValueHead):
    """c · asinh(Q / c) below 0, else Q. After the transformed targets of Pohlen et al. 2018."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def to_output(self, values: Tensor) -> Tensor:
        return torch.where(values < 0, self.scale * torch.asinh(values / self.scale), values)

    def to_value(self, outputs: Tensor) -> Tensor:
        # An output far below any target would otherwise overflow.
        below = (outputs / self.scale).clamp(min=-MOST_COMPRESSED)
        return torch.where(outputs < 0, self.scale * torch.sinh(below), outputs)


class CategoricalHead(ValueHead):
    """Logits over bins, fitted to a Gaussian around the target (Farebrother et al. 2024).

    The bins are even in x = asinh(Q / c), so they are narrow near 0 however far the returns reach.
    Q is their mean, which is unbiased: for ε ~ N(0, σ²), E sinh(x + ε) = e^(σ²/2) sinh x.
    """

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.bins, self.covered = bins, (0.0, 0.0)
        # Tensors, so that a recording follows them. The support is the value of each bin.
        self.first, self.width = (nn.Buffer(torch.zeros(()), persistent=False) for _ in range(2))
        self.support = nn.Buffer(torch.zeros(bins), persistent=False)
        self.cover(-1, 1)

    def cover(self, lowest: float, highest: float) -> None:
        if self.covered != (lowest, highest):
            self.covered = lowest, highest
            low, high = (math.asinh(each / EVEN_WITHIN) for each in self.covered)
            margin = MARGIN * (high - low) or 1
            first, width = low - margin, (high - low + 2 * margin) / (self.bins - 1)
            unbiased = EVEN_WITHIN * math.exp(-((SPREAD * width) ** 2) / 2)
            self.first.fill_(first)
            self.width.fill_(width)
            self.support.copy_(unbiased * torch.sinh(first + width * torch.arange(self.bins)))

    def to_output(self, values: Tensor) -> Tensor:
        """The bin coordinate."""
        coordinates = (torch.asinh(values / EVEN_WITHIN) - self.first) / self.width
        return coordinates.clamp(0, self.bins - 1)

    def to_value(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def maximised(self, outputs: Tensor) -> Tensor:
        return self.to_value(outputs)

    def on_targets_scale(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * bin_numbers(outputs)).sum(-1)

    def loss(self, loss: Callable[..., Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
        """The cross-entropy replaces a built-in loss. The user's own gets Q, and may take it."""
        errors = cross_entropy(outputs, self.to_output(targets))
        if type(loss) is CriticLoss:
            return errors.mean(dim=1)
        takes_errors = (
            "cross_entropy" in inspect.signature(getattr(loss, "forward", loss)).parameters
        )
        more = {"cross_entropy": errors} if takes_errors else {}
        return loss(self.to_value(outputs), targets, **more)

    def near_zero(self) -> Tensor:
        """Logits whose mean is about 0."""
        return -PRIOR_DECAY * (bin_numbers(self.support) + self.first / self.width).abs()


def bin_numbers(like: Tensor) -> Tensor:
    return torch.arange(like.shape[-1], dtype=like.dtype, device=like.device)


def cross_entropy(logits: Tensor, coordinates: Tensor) -> Tensor:
    """[K, N, bins] and [K, N] → [K, N]."""
    distances = bin_numbers(logits) - coordinates.unsqueeze(-1)
    wanted = (distances.square() * (-0.5 / SPREAD**2)).exp()
    # Written out, so that the backward pass reuses these powers, as `log_softmax`'s does not.
    shifted = logits - logits.detach().amax(-1, keepdim=True)
    return shifted.exp().sum(-1).log() - (wanted * shifted).sum(-1) / wanted.sum(-1)
