"""The critics read what a dynamics model predicts of an action.

The model learns from every component of the next observation, where a TD target is one number. So
it learns the plant sooner than the critics do, and the actor's gradient flows through it.
"""

import torch
from torch import Tensor

from ddpg_lightning.agent.dynamics_model import FIRST_END_LOGIT, Model
from ddpg_lightning.agent.networks import target_network
from ddpg_lightning.agent.terms.embedding import NoEmbedding, applied
from ddpg_lightning.agent.terms.term import Work, transitions_in
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.experience.transitions import Block

DEPTH = 3
END_SCALE = 0.25  # brings the logit of a termination to the size of the other features
# In deviations. A rare event, such as a sparse reward, would drown the rest of the loss.
LARGEST_CHANGE = 10.0


class Predictions(NoEmbedding):
    """Adds to an embedding's features. Critics and targets read one moving average of the model."""

    def __init__(self, observations: int, actions: int, width: int, embedding: NoEmbedding) -> None:
        self.model = Model(observations, actions, [width] * DEPTH, LARGEST_CHANGE)
        self.target, self.embedding = target_network(self.model.network), embedding
        self.size = self.model.output_size + embedding.size
        self.networks = {"predictor": self.model, "slow_predictor": self.target}

    def features(
        self, observations: Tensor, actions: Tensor, known: Tensor | None = None
    ) -> Tensor:
        embedded = self.embedding.features(observations, actions, known)
        return self.added_to(embedded, observations, actions)

    def target_features(self, observations: Tensor, actions: Tensor) -> Tensor:
        embedded = self.embedding.target_features(observations, actions)
        return self.added_to(embedded, observations, actions)

    def added_to(self, features: Tensor, observations: Tensor, actions: Tensor) -> Tensor:
        """Puts the standardised changes and reward, and a termination's logit, after the action."""
        outputs = applied(self.target, observations, actions)
        ends = END_SCALE * (outputs[:, -1:] - FIRST_END_LOGIT)
        rest = [features[:, actions.shape[1] :]] if self.embedding.size else []
        return torch.cat([actions, outputs[:, :-1], ends, *rest], dim=1)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"predictor": self.model.loss(transitions_in(batch, "single_"))}

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = self.model.optimizer()
        self.step = Objective("predictor", [self.loss], optimizer=optimizer)
        return [optimizer]

    def target_networks(self) -> list[tuple[torch.nn.Module, torch.nn.Module]]:
        return [(self.target, self.model.network)]

    def work(self, block: Block) -> Work:
        assert block.single_steps
        self.model.follow(block.single_steps)
        return Work((self.step,), block.single_steps.columns("single_"))
