"""A learned model of one step of the environment."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp
from ddpg_lightning.experience.transitions import Transitions

LEARNING_RATE, WEIGHT_DECAY = 1e-3, 0.05
FIRST_END_LOGIT, END_WEIGHT = -6.0, 0.3
LEAST_ERROR = 0.05  # of a component, in its deviations. Below this it gains no more weight
MOMENTS_RATE, ERRORS_RATE = 0.01, 0.1  # for each block
TINY = 1e-12


def changes_in(steps: Transitions) -> Tensor:
    """What the model predicts: the change of the observation, and then the reward."""
    return torch.cat([steps.next_observations - steps.observations, steps.rewards[:, None]], dim=1)


class Model(nn.Module):
    """Predicts one step, in units of each component's deviation."""

    def __init__(
        self, observations: int, actions: int, hidden: Sequence[int], limit: float = math.inf
    ) -> None:
        """A change beyond `limit` deviations is learned as that many."""
        super().__init__()
        self.output_size, self.limit = observations + 2, limit
        self.network = StackedMLP(mlp(observations + actions, hidden, self.output_size, True, ELU))
        self.network.weights.data[0, -1] = FIRST_END_LOGIT
        self.mean, self.variance, self.errors = (
            nn.Buffer(torch.full((observations + 1,), value)) for value in (0.0, 1.0, 1.0)
        )
        # The variances of the model's error in a value, and of the critics'.
        self.value_errors = nn.Buffer(torch.tensor([1.0, 0.0]))
        self.blocks = nn.Buffer(torch.zeros(()))

    def deviation(self) -> Tensor:
        return (self.variance + TINY).sqrt()

    def outputs(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised changes, and the logit of a termination."""
        outputs = self.network.run(self.network.weights, torch.cat([observations, actions], 1))[0]
        return outputs[:, :-1], outputs[:, -1]

    def forward(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean next observation, the reward, and the chance that the episode goes on."""
        outputs, ends = self.outputs(observations, actions)
        changes = self.mean + self.deviation() * outputs
        return observations + changes[:, :-1], changes[:, -1], torch.sigmoid(-ends)

    def sample(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The same, with noise as large as its errors, so that no plan relies on fine detail."""
        after, rewards, goes_on = self(observations, actions)
        spread = (self.errors.sqrt() * self.deviation())[:-1]
        return after + spread * torch.randn_like(after), rewards, goes_on

    def misses(self, steps: Transitions) -> tuple[Tensor, Tensor]:
        """The squared errors of the changes, and the cross-entropy of the termination."""
        outputs, ends = self.outputs(steps.observations, steps.actions)
        wanted = ((changes_in(steps) - self.mean) / self.deviation()).clamp(-self.limit, self.limit)
        surprise = functional.softplus(ends) - ends * (steps.discounts == 0)
        return (outputs - wanted).square(), surprise

    def loss(self, steps: Transitions) -> Tensor:
        """Components that it predicts well weigh more, so that noisy ones do not drown them."""
        squares, surprise = self.misses(steps)
        sizes = self.errors.sqrt().clamp(min=LEAST_ERROR)
        return ((squares * (sizes.mean() / sizes)).mean(dim=1) + END_WEIGHT * surprise).mean()

    def rate(self, least: float) -> float:
        """Returns the rate of a moving average that is a plain mean over the first blocks."""
        return max(least, 1 / float(self.blocks))

    @torch.no_grad()
    def follow(self, block: Transitions) -> None:
        """Moves the averages of the changes, and of the model's errors, toward a block's."""
        self.blocks.add_(1)
        changes, rate = changes_in(block.flatten()), self.rate(MOMENTS_RATE)
        self.mean.lerp_(changes.mean(dim=0), rate)
        self.variance.lerp_((changes - self.mean).square().mean(dim=0), rate)
        self.errors.lerp_(self.misses(block.rows(0))[0].mean(dim=0), self.rate(ERRORS_RATE))

    def optimizer(self) -> torch.optim.Optimizer:
        weights = self.parameters()
        return torch.optim.AdamW(weights, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
