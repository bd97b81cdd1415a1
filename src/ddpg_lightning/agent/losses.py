"""The losses, as weighted sums of named terms.

A critic loss takes values and targets, both [K, N], and gives each critic's loss, [K]. The sum
is differentiated, so entry i may carry a gradient to critic i alone.
"""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from ddpg_lightning.experience.transitions import Transitions


def own_mean(values: Tensor) -> Tensor:
    """Row i is Q̄, with a gradient to Q_i alone: each critic descends its own loss, not the sum."""
    frozen = values.detach()
    return frozen.mean(dim=0) + (values - frozen) / len(values)


# Of Q and y, for each critic and sample. The first three are eq. 16's (Fan et al.).
CRITIC_TERMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean_error": lambda q, y: (y.mean(dim=0) - own_mean(q)).square(),
    "own_error": lambda q, y: functional.mse_loss(q, y, reduction="none"),
    "disagreement": lambda q, y: (q - own_mean(q)).square(),
    "huber": lambda q, y: functional.huber_loss(q, y, reduction="none"),
}
CONSENSUS_TERMS = list(CRITIC_TERMS)[:3]


def critic_term(name: str, values: Tensor, targets: Tensor) -> Tensor:
    return CRITIC_TERMS[name](values, targets).mean(dim=1)


class CriticLoss(NamedTuple):
    """Eq. 16 is α (ȳ − Q̄)² + β (y_i − Q_i)² + η (Q_i − Q̄)². Plain DDPG has β = 1 alone."""

    mean_error: float = 0.0
    own_error: float = 0.0
    disagreement: float = 0.0
    huber: float = 0.0  # δ²/2 where |δ| ≤ 1, else |δ| − 1/2, with δ = y_i − Q_i

    def __call__(self, values: Tensor, targets: Tensor) -> Tensor:
        weighted = ((name, weight) for name, weight in self._asdict().items() if weight)
        first, *rest = (weight * critic_term(name, values, targets) for name, weight in weighted)
        return sum(rest, first)


def clipped_straight_through(actions: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The actions within a guard's limits, with the gradient that they would have there.

    Past a limit Q is flat, so an actor out there would never learn of a better action inside.
    """
    return actions + (actions.maximum(low).minimum(high) - actions).detach()


class ActorLoss(NamedTuple):
    """−Q̄(s, tanh z) + saturation · z², where z is the actor's output before tanh."""

    saturation: float | Tensor = 0.0

    def __call__(self, batch: Transitions, actor: Callable, critics: Callable) -> Tensor:
        z = actor(batch.observations)
        return self.saturation * z.square().mean() - critics(batch.observations, z.tanh()).mean()
