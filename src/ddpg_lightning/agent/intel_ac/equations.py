"""IntelAC's loss, and ρ, its trust in the critic (Yonv1943's code of 2020-04-30)."""

import math

from torch import Tensor
from torch.nn import functional

FIRST_RHO = 0.5


def joint_loss(
    critic_loss: Tensor,
    next_actions: Tensor,
    target_next_actions: Tensor,
    actor_values: Tensor,
    rho: float | Tensor,
) -> Tensor:
    """Huber(Q(s, a), y) + (1 − ρ) Huber(μ(s′), μ′(s′)) − (ρ/2) Q′(s, μ(s)).

    Both actions are [N, action], and `actor_values` is [N]. The losses are scalars.
    """
    drift = functional.huber_loss(next_actions, target_next_actions)
    return critic_loss + (1 - rho) * drift - rho / 2 * actor_values.mean()


def next_rho(rho: float, mean_critic_loss: float) -> float:
    """0.75 ρ + 0.25 exp(−L²). While the critic is poor, the actor stays near its target."""
    return 0.75 * rho + 0.25 * math.exp(-mean_critic_loss * mean_critic_loss)
