"""TD targets, from the target networks."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ddpg_lightning.experience.transitions import Transitions


@dataclass(frozen=True)
class TargetNetworks:
    """The target networks, as functions that keep no gradients."""

    actor: Callable[[Tensor], Tensor]  # observations → actions in [−1, 1], [N, action]
    smoothed_actor: Callable[[Tensor], Tensor]  # the same, with the config's smoothing noise
    critics: Callable[[Tensor, Tensor], Tensor]  # observations, actions → [K, N]
    ema_critics: Callable[[Tensor, Tensor], Tensor] | None  # None while `ema.share` is 0


# Gives y for each critic, [K, N], or one for them all, [N].
TdTarget = Callable[[Transitions, TargetNetworks], Tensor]


def smoothed(actions: Tensor, noise: Tensor, clip: float | None) -> Tensor:
    """clip(a + clip(noise, −c, c), −1, 1) (Fujimoto et al. 2018)."""
    return (actions + (noise if clip is None else noise.clamp(-clip, clip))).clamp(-1, 1)


def reduce_critics(values: Tensor, rule: str) -> Tensor:
    """[K, N] → [N] for `min` and `mean`; `separate` leaves each critic its own value."""
    if rule == "separate":
        return values
    return values.amin(dim=0) if rule == "min" else values.mean(dim=0)


def blend_with_ema(values: Tensor, ema_values: Tensor, share: float) -> Tensor:
    """w Q′ + (1 − w) Q̄_EMA, where share = 1 − w and the EMA values are [K, N]."""
    return (1 - share) * values + share * ema_values.mean(dim=0)


def bootstrap(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """y = r + γ^n (1 − terminated) V(s′). Each row's discount holds both factors."""
    return torch.addcmul(rewards, discounts, next_values)


@dataclass(frozen=True)
class BuiltInTarget:
    rule: str = "min"
    ema_share: float = 0.0

    def __call__(self, batch: Transitions, networks: TargetNetworks) -> Tensor:
        after = batch.next_observations, networks.smoothed_actor(batch.next_observations)

        values = reduce_critics(networks.critics(*after), self.rule)
        if networks.ema_critics is not None:
            values = blend_with_ema(values, networks.ema_critics(*after), self.ema_share)
        return bootstrap(batch.rewards, batch.discounts, values)
