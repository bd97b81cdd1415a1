"""A state-action embedding for the critics, after TD7's (Fujimoto et al. 2023).

f embeds an observation, and g predicts from that and an action what f gives one step later.
"""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp, target_network
from ddpg_lightning.agent.terms.term import Term, Work
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.experience.transitions import Block

LEARNING_RATE = 5e-4
EVERY = 2  # updates for each of the encoder's
EPSILON = 1e-8
COLUMNS = "observations", "actions", "next_observations"


def applied(network: StackedMLP, *inputs: Tensor) -> Tensor:
    return network.run(network.weights, torch.cat(inputs, dim=1))[0]


def to_unit_size(z: Tensor) -> Tensor:
    """z over its root mean square, so that shrinking f cannot lower the loss."""
    return z * (z.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()


class Encoder(nn.Module):
    def __init__(self, observations: int, actions: int, size: int) -> None:
        super().__init__()
        width = 2 * size
        self.f = StackedMLP(mlp(observations, [width], size, True, ELU), starts_small=False)
        self.g = StackedMLP(mlp(actions + size, [width] * 2, size, True, ELU), starts_small=False)

    def forward(self, observations: Tensor, actions: Tensor, state: Tensor | None = None) -> Tensor:
        """[a, g, f]. `state` is f, where that is known."""
        state = to_unit_size(applied(self.f, observations)) if state is None else state
        return torch.cat([actions, applied(self.g, actions, state), state], dim=1)

    def loss(self, observations: Tensor, actions: Tensor, successors: Tensor) -> Tensor:
        """(g(a, f(s)) − f(s′))², with no gradient through s′."""
        goal = to_unit_size(applied(self.f, successors)).detach()
        predicted = applied(self.g, actions, to_unit_size(applied(self.f, observations)))
        return (predicted - goal).square().mean()


class NoEmbedding(Term):
    """A critic reads an observation and the *features* of an action: here, the action itself."""

    size = 0  # of the features that follow the action

    def features(
        self, observations: Tensor, actions: Tensor, known: Tensor | None = None
    ) -> Tensor:
        """Returns the online critics' features. `known` are other actions', in the same states."""
        return actions

    def target_features(self, observations: Tensor, actions: Tensor) -> Tensor:
        return actions


class Embedding(NoEmbedding):
    """The critics read TD7's fixed encoder, a moving average. Targets read an average of that."""

    def __init__(self, observations: int, actions: int, size: int) -> None:
        self.size, self.encoder = 2 * size, Encoder(observations, actions, size)
        self.fixed, self.fixed_target = target_network(self.encoder), target_network(self.encoder)
        self.networks = {
            "encoder": self.encoder,
            "slow_encoder": self.fixed,
            "target_encoder": self.fixed_target,
        }

    def features(
        self, observations: Tensor, actions: Tensor, known: Tensor | None = None
    ) -> Tensor:
        state = None if known is None else known[:, -self.size // 2 :]
        return self.fixed(observations, actions, state)

    def target_features(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.fixed_target(observations, actions)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"encoder": self.encoder.loss(*(batch[f"single_{name}"] for name in COLUMNS))}

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = torch.optim.Adam(self.encoder.parameters(), LEARNING_RATE, fused=True)
        self.objective = Objective("encoder", [self.loss], EVERY, optimizer=optimizer)
        return [optimizer]

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.fixed_target, self.fixed), (self.fixed, self.encoder)]

    def work(self, block: Block) -> Work:
        assert block.single_steps
        return Work((self.objective,), block.single_steps.columns("single_"))
