"""TD targets. They are computed once a block, since the networks that they read stand still."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ddpg_lightning.config.plugins import build_part
from ddpg_lightning.config.schema import Config
from ddpg_lightning.experience.transitions import Transitions

MOST_COMPRESSED = 60


@dataclass(frozen=True)
class TargetNetworks:
    """The slow copies, as functions that keep no gradients."""

    actor: Callable[[Tensor], Tensor]  # observations → actions in [−1, 1], [N, action]
    smoothed_actor: Callable[[Tensor], Tensor]  # the same, with the config's smoothing noise
    critics: Callable[[Tensor, Tensor], Tensor]  # observations, actions → [K, N]
    ema_critics: Callable[[Tensor, Tensor], Tensor] | None  # None while `ema.share` is 0


# Gives y for each critic, [K, N], or one for them all, [N].
TdTarget = Callable[[Transitions, TargetNetworks], Tensor]


def smoothed(actions: Tensor, noise: Tensor, clip: float | None) -> Tensor:
    """clip(a + clip(noise, −c, c), −1, 1) (Fujimoto et al. 2018)."""
    return (actions + (noise if clip is None else noise.clamp(-clip, clip))).clamp_(-1, 1)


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


def compressed(values: Tensor, scale: float | None) -> Tensor:
    """c · asinh(Q / c) below 0, else Q. After the transformed targets of Pohlen et al. 2018."""
    if scale is None:
        return values
    return torch.where(values < 0, scale * torch.asinh(values / scale), values)


def expanded(outputs: Tensor, scale: float | None) -> Tensor:
    """The inverse of `compressed`: from a critic's output to Q."""
    if scale is None:
        return outputs
    # An output far below any target would otherwise overflow.
    below = (outputs / scale).clamp_(min=-MOST_COMPRESSED)
    return torch.where(outputs < 0, scale * torch.sinh(below), outputs)


@dataclass(frozen=True)
class BuiltInTarget:
    rule: str
    ema_share: float

    def __call__(self, batch: Transitions, networks: TargetNetworks) -> Tensor:
        after = batch.next_observations, networks.smoothed_actor(batch.next_observations)
        values = reduce_critics(networks.critics(*after), self.rule)
        if networks.ema_critics is not None:
            values = blend_with_ema(values, networks.ema_critics(*after), self.ema_share)
        return bootstrap(batch.rewards, batch.discounts, values)


def build_td_target(config: Config) -> TdTarget:
    if ":" in config.target.name:
        own: TdTarget = build_part("target", config.target)
        return own
    return BuiltInTarget(config.target.name, config.ema.share)
