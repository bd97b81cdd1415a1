"""The networks of a DDPG agent, and what Lightning and the callbacks ask about them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from ddpg_lightning.agent.actor_operations import ActorReader, built_in_operations
from ddpg_lightning.agent.base import Agent, saturation_remedy
from ddpg_lightning.agent.choices import MaskedChoices
from ddpg_lightning.agent.heads import CategoricalHead, ValueHead
from ddpg_lightning.agent.learned_loss import LearnedConsensusLoss
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss
from ddpg_lightning.agent.networks import RELU, Actor, Critics, mlp, target_network
from ddpg_lightning.agent.own_networks import NetworkFactory, OwnCritics, own_actor
from ddpg_lightning.agent.targets import BuiltInTarget, TdTarget
from ddpg_lightning.agent.terms.constraints import Constraints
from ddpg_lightning.agent.terms.dynamics import AgentParts, Dynamics
from ddpg_lightning.agent.terms.embedding import Embedding, NoEmbedding
from ddpg_lightning.agent.terms.entropy import Entropy, NoEntropy
from ddpg_lightning.agent.terms.imitation import Imitation
from ddpg_lightning.agent.terms.predictions import Predictions
from ddpg_lightning.agent.terms.term import Term
from ddpg_lightning.config.schema import OptimizerConfig
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.policy.operations import Operation, chain
from ddpg_lightning.storage.part_state import restore_state, state_of

log = logging.getLogger(__name__)

SQUARED_ERROR, MAXIMISE_Q = CriticLoss(own_error=1.0), ActorLoss(saturation=1e-3)
STATEFUL_PARTS = ("td_target", "critic_loss", "actor_loss")


class ActorCritic(Agent, ABC):
    def __init__(
        self,
        dataset: ExperienceDataset,
        *,
        hidden: Sequence[int] = (128, 128),
        layer_norm: bool = True,
        critics: int = 2,
        critic_hidden: Sequence[int] | None = None,
        critic_activation: int = RELU,
        embedding_size: int = 0,
        model_width: int = 0,
        actor_learning_rate: float | None = 4e-4,
        critic_learning_rate: float = 1e-3,
        block_size: int = 32,
        actor_every: int = 2,
        ascends: str = "each",
        smoothing: float | None = 0.2,
        smoothing_clip: float | None = None,
        ema: bool = False,
        td_target: TdTarget | None = None,
        critic_loss: Any = SQUARED_ERROR,
        actor_loss: Any = MAXIMISE_Q,
        head: ValueHead | None = None,
        cost_critics: int = 0,
        horizon: int = 0,
        actor: NetworkFactory | None = None,
        critic: NetworkFactory | None = None,
        optimizer: OptimizerConfig | None = None,
        backend: str = "auto",
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        td_target = BuiltInTarget() if td_target is None else td_target
        saturation = float(actor_loss.saturation) if type(actor_loss) is ActorLoss else 0.0
        super().__init__(
            *(dataset, block_size, backend, threads, smoothing_clip, optimizer),
            target_rule=td_target.rule if type(td_target) is BuiltInTarget else "own",
            smoothing=smoothing,
            actor_learning_rate=actor_learning_rate,
            critic_learning_rate=critic_learning_rate,
            saturation_penalty=saturation,
            precision=precision,
        )
        inputs, actions = dataset.input_size, dataset.action_size
        mask = dataset.collector.simulator.mask
        self.choices = MaskedChoices(mask.actions.options if mask else ())
        self.critic_count, self.head = critics, head or ValueHead()

        embeddings = [
            Embedding(inputs, actions, embedding_size) if embedding_size else NoEmbedding()
        ]
        if model_width:
            embeddings.append(Predictions(inputs, actions, model_width, embeddings[0]))
        self.embedding = embeddings[-1]

        def built_in_critics(outputs: int, count: int) -> Critics:
            features, widths = inputs + actions + self.embedding.size, critic_hidden or hidden
            return Critics(mlp(features, widths, outputs, layer_norm, critic_activation), count)

        self.actor = (
            own_actor(actor, inputs, actions)
            if actor
            else Actor(mlp(inputs, hidden, actions, layer_norm))
        )
        self.critics = (
            OwnCritics(critic, inputs + self.embedding.size, actions, critics, self.head.bins)
            if critic
            else built_in_critics(self.head.bins, critics)
        )
        if isinstance(self.critics, OwnCritics) and self.critics.bins < self.head.bins:
            log.warning(
                "This run has no categorical head, since your critic does not give the result of a "
                "plain nn.Linear as it is. Compare it with critics.bins=null."
            )
            self.head = ValueHead()
        self.target_actor = target_network(self.actor)
        self.target_critics = target_network(self.critics)
        self.ema_critics = target_network(self.critics) if ema else None
        entropy = dataset.collector.explorer.entropy
        self.entropy = NoEntropy() if entropy is None else Entropy(inputs, actions, entropy)
        imitation = Imitation(self.target_actor, self.values)
        self.terms: list[Term] = [*embeddings, self.entropy, imitation]
        if horizon:
            self.terms.append(Dynamics(inputs, actions, horizon, self.parts_for_dynamics()))
        if cost_critics:
            network = built_in_critics(1, cost_critics)
            self.terms.append(
                Constraints(
                    network, self.target_actor, self.embedding, critic_learning_rate, self.choices
                )
            )
        for name, module in (each for term in self.terms for each in term.networks.items()):
            self.add_module(name, module)

        self.td_target, self.critic_loss, self.actor_loss = td_target, critic_loss, actor_loss
        self.actor_every, self.ascends = actor_every, ascends
        self.actor_reader = ActorReader(self.actor, inputs)
        self.needs_single_steps = self.embedding.size > 0 or horizon > 0
        self.learning_rates = actor_learning_rate or critic_learning_rate, critic_learning_rate
        self.saturation = nn.Buffer(torch.tensor(saturation), persistent=False)
        self.own_targets: list[float] = []  # the lowest and the highest that the bins had to reach
        self.remedies = {
            "saturated": saturation_remedy(saturation),
            "runaway": f"critics.learning_rate={critic_learning_rate / 3:.1g}",
            "diverged": "a lower critics.learning_rate and actor.learning_rate",
        }

    @abstractmethod
    def parts_for_dynamics(self) -> AgentParts:
        """The parts of the update that a dynamics model uses."""

    def adopt(self, block: Block) -> None:
        super().adopt(block)
        values, reach = block.hyperparameters, [*block.return_range, *self.own_targets]
        self.head.cover(min(reach), max(reach))
        self.saturation.fill_(values.saturation_penalty)
        if type(self.actor_loss) is ActorLoss and self.actor_loss.saturation is not self.saturation:
            self.actor_loss = ActorLoss(self.saturation)
        if type(self.td_target) is BuiltInTarget and self.td_target.rule != values.target_rule:
            self.td_target = BuiltInTarget(values.target_rule, self.td_target.ema_share)

    def start_values_at_zero(self) -> None:
        """Biases categorical critics toward 0, where good values lie if every reward is a cost."""
        if isinstance(self.head, CategoricalHead):
            for critics in filter(None, [self.critics, self.target_critics, self.ema_critics]):
                for bias in critics.output_biases():
                    bias += self.head.near_zero()

    def widen_bins(self, targets: torch.Tensor) -> None:
        """The user's own targets need not lie among the returns seen, and must not be clipped."""
        if isinstance(self.head, CategoricalHead):
            low, high = self.head.support[[0, -1]].tolist()
            outside = [each for each in map(float, targets.aminmax()) if each < low or each > high]
            if reach := self.own_targets + outside:
                self.own_targets = [min(reach), max(reach)]

    def target_networks(self) -> list[tuple[str, nn.Module, nn.Module]]:
        return [
            ("actor_tau", self.target_actor, self.actor),
            ("tau", self.target_critics, self.critics),
            *([("ema_tau", self.ema_critics, self.critics)] if self.ema_critics else []),
            *(("tau", *pair) for term in self.terms for pair in term.target_networks()),
        ]

    def actor_operations(self, target: bool) -> list[Operation]:
        return self.actor_reader.operations(self.target_actor if target else self.actor)

    def sigma_operations(self) -> list[Operation]:
        if not (sigmas := self.entropy.sigmas):
            return []
        return chain(self.dataset.scaling_operation(), built_in_operations(sigmas))

    def curves(self) -> dict[str, float]:
        return {name: value for term in self.terms for name, value in term.curves().items()}

    def loss_weights(self) -> dict[str, float]:
        if not isinstance(self.critic_loss, LearnedConsensusLoss):
            return {}
        return dict(zip(["alpha", "beta", "eta"], self.critic_loss.weights().tolist(), strict=True))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["agent"] |= {name: state_of(getattr(self, name)) for name in STATEFUL_PARTS}
        checkpoint["agent"]["own_targets"] = self.own_targets

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.own_targets = checkpoint["agent"].get("own_targets", [])
        for name in STATEFUL_PARTS:
            restore_state(getattr(self, name), checkpoint["agent"].get(name))
