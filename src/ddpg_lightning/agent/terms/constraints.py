"""A critic for the cost of each bound, and the Lagrangian that the actor maximises."""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.choices import MaskedChoices
from ddpg_lightning.agent.networks import Critics, target_network
from ddpg_lightning.agent.targets import bootstrap
from ddpg_lightning.agent.terms.embedding import NoEmbedding
from ddpg_lightning.agent.terms.term import Choice, Term, Work, transitions_in
from ddpg_lightning.engine.objective import Batch, Forward, Objective
from ddpg_lightning.experience.transitions import Block

PREFIX = "measured_"


class Constraints(Term):
    def __init__(
        self,
        critics: Critics,
        target_actor: nn.Module,
        embedding: NoEmbedding,
        rate: float,
        choices: MaskedChoices,
    ) -> None:
        self.critics, self.target_critics = critics, target_network(critics)
        self.target_actor, self.embedding, self.rate = target_actor, embedding, rate
        self.choices = choices
        self.networks = {"cost_critics": critics, "target_cost_critics": self.target_critics}

    def targets(self, batch: Batch) -> dict[str, Tensor]:
        steps = transitions_in(batch, PREFIX)
        after = steps.next_observations
        actions = self.choices(steps, after, self.target_actor(after).tanh())
        features = self.embedding.target_features(after, actions)
        return {
            "cost_targets": bootstrap(
                steps.costs.T, steps.discounts, self.target_critics(after, features)
            ).T,
            "cost_features": self.embedding.features(steps.observations, steps.actions),
        }

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        costs = self.critics(batch[f"{PREFIX}observations"], batch["cost_features"])
        return {"cost critics": (costs - batch["cost_targets"].T).square().mean(dim=1)}

    def actor_values(
        self, values: Tensor, batch: Batch, choice: Choice, results: dict[str, Tensor]
    ) -> Tensor:
        """Q − Σ λ C"""
        costs = self.critics(choice.observations, choice.features)
        return values - (batch["multipliers"][:, None] * costs).sum(0)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = torch.optim.Adam(self.critics.parameters(), self.rate, fused=True)
        objective = Objective("cost critics", [self.loss], optimizer=optimizer)
        self.steps = Forward("cost targets", [self.targets]), objective
        return [optimizer]

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.target_critics, self.critics)]

    def work(self, block: Block) -> Work:
        multipliers = block.transitions.rewards.new_tensor(block.multipliers)
        columns = {"multipliers": multipliers.expand(block.updates, -1)}
        if block.with_costs is None:
            return Work((), columns)
        return Work(self.steps, columns | block.with_costs.columns(PREFIX))
