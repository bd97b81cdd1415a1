"""The term that holds the actor near advice: a controller's action, or a logged one."""

from collections.abc import Callable

import torch
from torch import Tensor

NUDGE = 0.05
LEAST_SLOPE = (
    0.05  # an untrained critic is flat, and the other terms of the loss must not take over
)


def imitation_loss(actions: Tensor, advice: Tensor) -> Tensor:
    """The mean of w ‖a − a*‖², where a row of `advice` is a* and then w."""
    return (advice[:, -1] * (actions - advice[:, :-1]).square().sum(dim=1)).mean()


def usual_slope(values: Callable[[Tensor], Tensor], actions: Tensor) -> float:
    """The root mean square of ∂Q/∂a over samples and components, from one random nudge of each."""
    nudges = NUDGE * (2 * torch.randint_like(actions, 2) - 1)
    change = (values(actions + nudges) - values(actions - nudges)) / (2 * NUDGE)
    return max(LEAST_SLOPE, float((change.square().mean() / actions.shape[1]).sqrt()))
