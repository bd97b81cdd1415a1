"""The losses, as pure functions.

A critic loss takes values and targets, both [K, N], and gives each critic's loss, [K]. The sum
is differentiated, so entry i may carry a gradient to critic i alone.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def squared_loss(values: Tensor, targets: Tensor) -> Tensor:
    """L_i = (y_i − Q_i)² (Lillicrap et al. 2016)."""
    return functional.mse_loss(values, targets, reduction="none").mean(dim=1)


def huber_loss(values: Tensor, targets: Tensor) -> Tensor:
    """L_i = δ²/2 where |δ| ≤ 1, else |δ| − 1/2, with δ = y_i − Q_i (DelayDDPG)."""
    return functional.huber_loss(values, targets, reduction="none").mean(dim=1)


def consensus_terms(values: Tensor, targets: Tensor) -> Tensor:
    """The terms of eq. 16 (Fan et al.), [3, K]: (ȳ − Q̄)², (y_i − Q_i)² and (Q_i − Q̄)²."""
    # Row i is Q̄, with a gradient to Q_i alone: each critic descends its own loss, not the sum.
    frozen = values.detach()
    mean_value = frozen.mean(dim=0) + (values - frozen) / len(values)
    errors = [targets.mean(dim=0) - mean_value, targets - values, values - mean_value]
    return torch.stack(errors).square().mean(dim=2)


def consensus_loss(values: Tensor, targets: Tensor, weights: Sequence[float] | Tensor) -> Tensor:
    """Eq. 16: L_i = α (ȳ − Q̄)² + β (y_i − Q_i)² + η (Q_i − Q̄)², with weights (α, β, η)."""
    alpha, beta, eta = weights
    mean_error, own_error, disagreement = consensus_terms(values, targets)
    return alpha * mean_error + beta * own_error + eta * disagreement


def actor_loss(values: Tensor, pre_tanh: Tensor, saturation_penalty: float) -> Tensor:
    """−Q̄(s, tanh z) + penalty · z², from values [critics climbed, N] and z [N, action]."""
    loss = -values.mean()
    return loss + saturation_penalty * pre_tanh.square().mean() if saturation_penalty else loss
