"""Exploration noise whose size is learned, under a target for its entropy (Haarnoja et al. 2018).

The actor stays deterministic. A second network gives σ(s), and training plays tanh(z + σ ε), where
z is the actor's output before tanh.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_lightning.agent.networks import Actor, mlp, target_network
from ddpg_lightning.agent.terms.term import Term, Work
from ddpg_lightning.engine.objective import Batch
from ddpg_lightning.experience.noise import log_sigma
from ddpg_lightning.experience.transitions import Block

WIDTH = 64
FIRST_TEMPERATURE = 0.02
TEMPERATURE_GAIN = 2  # its logarithm moves this many times as fast as a weight
LARGEST_CHANGE = 4.0  # so α stays between 7e-6 and 60
GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


def squashed_entropy(log_sigmas: Tensor, noisy: Tensor) -> Tensor:
    """A one-sample estimate of the entropy of tanh(`noisy`), for each component, in nats."""
    # log(1 − tanh²), in a form whose gradient does not vanish where tanh saturates.
    log_slopes = 2 * (math.log(2) - noisy - functional.softplus(-2 * noisy))
    return GAUSSIAN_ENTROPY + log_sigmas + log_slopes


class NoEntropy(Term):
    """The actor is valued as it is, and explores by the config's noise."""

    sigmas: Actor | None = None

    def noisy(self, observations: Tensor, outputs: Tensor) -> Tensor:
        """The actor's outputs before tanh, with a draw of the learned noise."""
        return outputs

    def target_noisy(self, observations: Tensor, outputs: Tensor) -> Tensor:
        """The same for a TD target, which reads target networks alone."""
        return outputs

    def bonus(self, observations: Tensor, noisy: Tensor) -> Tensor | float:
        """α times the entropy, [N]."""
        return 0.0


class Temperature(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(1))

    def forward(self) -> Tensor:
        change = self.change.detach().clamp(-LARGEST_CHANGE, LARGEST_CHANGE)
        return FIRST_TEMPERATURE * (TEMPERATURE_GAIN * change).exp()


class Entropy(NoEntropy):
    """The actor also maximises α times the entropy, and α rises while that is below its target."""

    sigmas: Actor

    def __init__(self, observations: int, actions: int, target: float) -> None:
        self.target, self.temperature = target, Temperature()
        self.sigmas = Actor(mlp(observations, [WIDTH], actions, True))
        self.target_sigmas = target_network(self.sigmas)
        self.networks = {
            "noise_sigmas": self.sigmas,
            "target_sigmas": self.target_sigmas,
            "temperature": self.temperature,
        }

    def log_sigmas(self, observations: Tensor) -> Tensor:
        return log_sigma(self.sigmas(observations).tanh())

    def noisy(self, observations: Tensor, outputs: Tensor) -> Tensor:
        return outputs + self.log_sigmas(observations).exp() * torch.randn_like(outputs)

    def target_noisy(self, observations: Tensor, outputs: Tensor) -> Tensor:
        sigmas = log_sigma(self.target_sigmas(observations).tanh()).exp()
        return outputs + sigmas * torch.randn_like(outputs)

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.target_sigmas, self.sigmas)]

    def work(self, block: Block) -> Work:
        # While Q is flat the entropy stays above its target, and α must not fall out of reach.
        self.temperature.change.data.clamp_(-LARGEST_CHANGE, LARGEST_CHANGE)
        return Work()

    def entropy(self, observations: Tensor, noisy: Tensor) -> Tensor:
        return squashed_entropy(self.log_sigmas(observations), noisy).mean(dim=1)

    def bonus(self, observations: Tensor, noisy: Tensor) -> Tensor:
        return self.temperature() * self.entropy(observations, noisy)

    def trained_with_actor(self) -> list[nn.Module]:
        return [self.sigmas, self.temperature]

    def curves(self) -> dict[str, float]:
        return {"actions/temperature": float(self.temperature())}

    def actor_loss(self, batch: Batch, outputs: Tensor) -> Tensor:
        observations = batch["observations"]
        entropy = self.entropy(observations, self.noisy(observations, outputs))
        excess = entropy.detach() - self.target
        return (self.temperature.change * excess - self.temperature() * entropy).mean()
