"""Eq. 16, with weights that are learned."""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.losses import CONSENSUS_TERMS, critic_term

LARGEST_FACTOR = 4.0
# Gives a term that is always 0, as the disagreement is with one critic, a finite optimum.
TERM_FLOOR = 1e-8


class LearnedConsensusLoss(nn.Module):
    """The consensus loss with learned weights, after Kendall et al.'s uncertainty weighting.

    T_j is term j over the three terms' geometric mean. s_j descends T_j e^(−s_j) + s_j, so e^(s_j)
    tracks T_j. The weight is the configured one times e^(s̄ − s_j), kept within a factor of 4,
    then scaled so that α + β = 1.
    The critics see the weights as constants, so no weight can be driven to 0.
    """

    initial: Tensor

    def __init__(self, initial: tuple[float, float, float]) -> None:
        super().__init__()
        self.register_buffer("initial", torch.tensor(initial))
        self.log_sizes = nn.Parameter(torch.zeros(3))

    def weights(self) -> Tensor:
        """(α, β, η)."""
        log_sizes = self.log_sizes.detach()
        factors = (log_sizes.mean() - log_sizes).exp().clamp(1 / LARGEST_FACTOR, LARGEST_FACTOR)
        weights = self.initial * factors
        return weights / weights[:2].sum()

    def forward(self, values: Tensor, targets: Tensor) -> Tensor:
        terms = torch.stack([critic_term(name, values, targets) for name in CONSENSUS_TERMS])
        sizes = terms.detach().mean(dim=1) + TERM_FLOOR
        sizes = sizes / sizes.log().mean().exp()
        tracking = (sizes * (-self.log_sizes).exp() + self.log_sizes).mean()
        # The second part adds a gradient and no value, so the logged loss stays eq. 16.
        return self.weights() @ terms + (tracking - tracking.detach())
