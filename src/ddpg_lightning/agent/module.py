"""The LightningModule: an actor, K critics and their slow copies, from a block to its gradients."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ddpg_lightning.agent import embedding, imitation
from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.agent.backends.choosing import choose_backend
from ddpg_lightning.agent.base import Agent, descend
from ddpg_lightning.agent.embedding import Encoder
from ddpg_lightning.agent.heads import CategoricalHead, ValueHead, cross_entropy
from ddpg_lightning.agent.learned_loss import LearnedConsensusLoss
from ddpg_lightning.agent.losses import (
    CONSENSUS_TERMS,
    ActorLoss,
    BlockLosses,
    CriticLoss,
    critic_term,
)
from ddpg_lightning.agent.networks import RELU, Actor, Critics, StackedMLP, mlp
from ddpg_lightning.agent.own_networks import NetworkFactory, own_actor, own_critics
from ddpg_lightning.agent.targets import (
    BuiltInTarget,
    TargetNetworks,
    TdTarget,
    bootstrap,
    with_noise,
)
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block, Transitions
from ddpg_lightning.policy.operations import Operation
from ddpg_lightning.storage.part_state import restore_state, state_of

SQUARED_ERROR, CLIMB_Q = CriticLoss(own_error=1.0), ActorLoss(saturation=1e-3)
STATEFUL_PARTS = ("td_target", "critic_loss", "actor_loss")


class DDPGAgent(Agent):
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
        actor_loss: Any = CLIMB_Q,
        head: ValueHead | None = None,
        cost_critics: int = 0,
        actor: NetworkFactory | None = None,
        critic: NetworkFactory | None = None,
        backend: str = "auto",
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        td_target = BuiltInTarget() if td_target is None else td_target
        super().__init__(
            dataset,
            block_size,
            target_rule=td_target.rule if type(td_target) is BuiltInTarget else "own",
            smoothing=smoothing,
            actor_learning_rate=actor_learning_rate,
            critic_learning_rate=critic_learning_rate,
            saturation_penalty=actor_loss.saturation if type(actor_loss) is ActorLoss else 0.0,
            precision=precision,
        )
        self.needs_single_steps = embedding_size > 0
        inputs, actions = dataset.input_size, dataset.action_size
        self.actor = (
            own_actor(actor, inputs, actions)
            if actor
            else Actor(mlp(inputs, hidden, actions, layer_norm))
        )
        self.head, self.critic_count = head or ValueHead(), critics
        features = inputs + actions + 2 * embedding_size
        self.critics = (
            own_critics(critic, inputs, actions, critics)
            if critic
            else Critics(
                mlp(
                    features, critic_hidden or hidden, self.head.bins, layer_norm, critic_activation
                ),
                critics,
            )
        )
        # The critics read a slow copy of it, and their own slow copies a slower one.
        self.encoder = Encoder(inputs, actions, embedding_size) if embedding_size else None
        self.slow_encoder: Any = self.encoder and slow_copy(self.encoder)
        self.target_encoder: Any = self.encoder and slow_copy(self.encoder)
        self.target_actor, self.target_critics = slow_copy(self.actor), slow_copy(self.critics)
        self.ema_critics = slow_copy(self.critics) if ema else None
        # One for each bound of `require`.
        self.cost_critics: Any = None
        if cost_critics:
            layers = mlp(features, critic_hidden or hidden, 1, layer_norm, critic_activation)
            self.cost_critics = Critics(layers, cost_critics)
        self.target_cost_critics: Any = self.cost_critics and slow_copy(self.cost_critics)
        self.multipliers = torch.zeros(cost_critics)
        self.advice: Tensor | None = None  # for the block under way, with its weights
        self.actor_reader = ActorReader(self.actor, inputs)
        self.td_target = td_target
        self.critic_loss, self.actor_loss = critic_loss, actor_loss
        self.actor_every, self.ascends = actor_every, ascends
        self.smoothing_clip = smoothing_clip
        self.learning_rates = actor_learning_rate or critic_learning_rate, critic_learning_rate
        self.asked_backend, self.threads = backend, threads
        self.backend = choose_backend(backend, self.obstacle_to_fusing())
        self.fused: Any = None
        self.fit_short_blocks: Callable[[Transitions], BlockLosses] | None = None
        penalty = max(1e-3, 10 * getattr(actor_loss, "saturation", 0))
        self.remedies = {
            "saturated": f"actor.saturation_penalty={penalty:g}",
            "runaway": f"critics.learning_rate={critic_learning_rate / 3:.1g}",
            "diverged": "a lower critics.learning_rate and actor.learning_rate",
        }

    # From a block to its gradients.

    def adopt(self, block: Block) -> None:
        super().adopt(block)
        values = block.hyperparameters
        if type(self.actor_loss) is ActorLoss:
            self.actor_loss = ActorLoss(values.saturation_penalty)
        if type(self.td_target) is BuiltInTarget and self.td_target.rule != values.target_rule:
            self.td_target = dataclasses.replace(self.td_target, rule=values.target_rule)
        self.head.cover(*block.return_range)

    def training_step(self, block: Block, batch_idx: int) -> None:
        if self.fit_short_blocks:
            self.adopt(block)
            self.record(block.updates, self.fit_short_blocks(block.transitions))
        else:
            super().training_step(block, batch_idx)

    def fit_block(self, block: Transitions) -> BlockLosses:
        """The slow copies stand still through a block, so one pass gives all of its targets."""
        if not self.updates:
            self.start_values()
        flat, shape = block.flatten(), block.rewards.shape
        targets = self.td_targets(flat).reshape(-1, *shape)
        actions = self.embedded(self.slow_encoder, flat.observations, flat.actions)
        actions, outputs = actions.unflatten(0, shape), targets.new_empty(targets.shape)
        if self.cost_critics:
            self.multipliers = torch.tensor(self.block.multipliers)
            self.learn_costs(block, actions)
        self.advice = self.weighted_advice(block)
        beside = self.encoder_work()
        if self.fused:  # the same updates, compiled
            losses = self.fused.fit(self, block.observations, actions, targets, outputs, beside)
        else:
            losses = self.fit_in_torch(block, actions, targets, outputs)
            for task in beside:
                task()
        if self.block.update_priorities:
            self.block.update_priorities((outputs - targets).abs().amax(dim=0))
        return losses

    def fit_in_torch(
        self, block: Transitions, actions: Tensor, targets: Tensor, outputs: Tensor
    ) -> BlockLosses:
        """It fills `outputs` with the critics' own, before each step."""
        critic_losses, actor_losses = [], []
        for index, batch in enumerate(block.minibatches()):
            outputs[:, index], loss = self.update_critics(
                batch.observations, actions[index], targets[:, index]
            )
            critic_losses.append(loss)
            if (update := self.updates + index + 1) % self.actor_every == 0:
                actor_losses.append(self.update_actor(batch, update // self.actor_every, index))

        fitted = outputs.flatten(1), targets.flatten(1)
        return BlockLosses(
            torch.stack(critic_losses).mean().item() / self.critic_count,
            torch.stack(actor_losses).mean().item() if actor_losses else None,
            *(critic_term(name, *fitted).mean().item() for name in CONSENSUS_TERMS),
        )

    def td_targets(self, batch: Transitions) -> Tensor:
        """What each critic's output is fitted to, [K, N]."""
        targets = self.td_target(batch, self.target_networks)
        count, rows = self.critic_count, len(batch.rewards)
        if targets.shape not in [(rows,), (1, rows), (count, rows)]:
            raise InputError(
                f"target.name: the target gave shape {list(targets.shape)}, "
                f"not [N] = {[rows]} or [K, N] = {[count, rows]}"
            )
        return self.head.to_output(targets.detach().float()).expand(count, rows)

    def update_critics(
        self, observations: Tensor, actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        raw = self.critics(observations, actions)
        losses = self.critic_loss(outputs := self.head.on_targets_scale(raw), targets)
        if losses.ndim > 1:
            raise InputError(
                f"loss.name: the loss has shape {list(losses.shape)}, not [K]. "
                "Average it over the batch."
            )
        # Bins descend their cross-entropy. The loss then only reports their error.
        descend(
            self.critic_optimizer,
            (losses if self.head.bins == 1 else cross_entropy(raw, targets)).sum(),
        )
        return outputs.detach(), losses.detach().sum()

    def update_actor(self, batch: Transitions, turn: int, index: int) -> Tensor:
        climbed = {"first": 0, "each": turn % self.critic_count, "mean": None}[self.ascends]

        def critics(observations: Tensor, actions: Tensor) -> Tensor:
            actions = self.slow_encoder(observations, actions) if self.encoder else actions
            values = self.head.climbed(self.critics(observations, actions, only=climbed))
            if self.cost_critics:  # the Lagrangian
                return values - self.multipliers.to(values) @ self.cost_critics(
                    observations, actions
                )
            return values

        loss = self.actor_loss(batch, self.actor, critics)
        if loss.numel() != 1:
            raise InputError(
                f"actor.loss.name: the loss has shape {list(loss.shape)}. Average it to one number."
            )
        if self.advice is not None:
            loss = loss + imitation.imitation_loss(
                self.actor(batch.observations).tanh(), self.advice[index]
            )
        descend(self.actor_optimizer, loss)
        return loss.detach()

    def encoder_work(self) -> list[Callable[[], None]]:
        """On single steps, drawn for it alone. Nothing else in a block reads what it changes."""
        if self.encoder is None or (steps := self.block.single_steps) is None:
            return []
        fit = self.fused.fit_encoder if self.fused else embedding.fit_encoder
        inputs = steps.observations, steps.actions, steps.next_observations
        return [functools.partial(fit, self.encoder, self.encoder_optimizer, *inputs)]

    # What only some runs have.

    def start_values(self) -> None:
        """Where every reward is a cost, good values lie near 0, far from the mean of the bins."""
        if self.hyperparameters.values_start_at_zero and isinstance(self.head, CategoricalHead):
            for critics in filter(None, [self.critics, self.target_critics, self.ema_critics]):
                bias = cast(Tensor, critics.weights).data[:, -self.head.bins :]
                bias += self.head.near_zero().to(bias)

    def weighted_advice(self, block: Transitions) -> Tensor | None:
        if block.imitation_targets is None:
            return None
        observations = block.observations[0]
        actions = self.actions_of(self.target_actor, observations)
        slope = imitation.usual_slope(functools.partial(self.values, observations), actions)
        weights = slope * self.block.cloning_weight * block.imitation_weights
        return torch.cat([block.imitation_targets, weights.unsqueeze(-1)], dim=-1)

    def learn_costs(self, block: Transitions, actions: Tensor) -> None:
        if (measured := self.block.with_costs) is not None:
            flat, shape = measured.flatten(), block.rewards.shape
            if measured is not block:
                actions = self.embedded(
                    self.slow_encoder, flat.observations, flat.actions
                ).unflatten(0, shape)
            self.fit_cost_critics(measured, actions, self.cost_targets(flat).unflatten(1, shape))

    def cost_targets(self, batch: Transitions) -> Tensor:
        """[bounds, N]"""
        after = batch.next_observations
        actions = self.embedded(
            self.target_encoder, after, self.actions_of(self.target_actor, after)
        )
        next_costs = self.outputs_of(self.target_cost_critics, after, actions)
        return bootstrap(batch.costs.T.contiguous(), batch.discounts, next_costs)

    def fit_cost_critics(self, block: Transitions, actions: Tensor, targets: Tensor) -> None:
        if self.fused:
            self.fused.fit_cost_critics(self, block.observations, actions, targets)
        else:
            for index, observations in enumerate(block.observations):
                costs = self.cost_critics(observations, actions[index])
                descend(self.cost_optimizer, SQUARED_ERROR(costs, targets[:, index]).sum())

    # Forward passes, without gradients.

    def embedded(self, encoder: Encoder | None, observations: Tensor, actions: Tensor) -> Tensor:
        if encoder is None:
            return actions
        if self.fused:
            return self.fused.embedded(encoder, observations, actions)
        return encoder(observations, actions)

    def actions_of(self, actor: nn.Module, observations: Tensor) -> Tensor:
        if self.fused:
            return self.fused.actions(actor, observations)
        with torch.no_grad():
            return actor(observations).tanh()

    def q_of(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        encoder = self.slow_encoder if critics is self.critics else self.target_encoder
        actions = self.embedded(encoder, observations, actions)
        if self.fused and self.head.bins > 1:
            return self.fused.values(critics, observations, actions, self.head.support)
        return self.head.to_value(self.outputs_of(critics, observations, actions))

    def outputs_of(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        if self.fused:
            return self.fused.values(critics, observations, actions)
        with torch.no_grad():
            return critics(observations, actions)

    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        self.critics.eval()  # holds any dropout or running statistics
        values = self.q_of(self.critics, observations, actions)
        self.critics.train()
        return values

    def td_errors(self, block: Block) -> Tensor:
        """|y_i − Q_i|, averaged over the critics (eq. 12), [N]."""
        self.adopt(block)
        batch = block.transitions.flatten()
        outputs = self.head.to_output(self.values(batch.observations, batch.actions))
        return (self.td_targets(batch) - outputs).abs().mean(dim=0)

    # What Lightning and the callbacks ask for.

    def obstacle_to_fusing(self) -> str | None:
        if isinstance(self.critic_loss, LearnedConsensusLoss):
            return "loss.learn_weights is on"
        parts = {
            "network.actor": (self.actor, Actor),
            "network.critic": (self.critics, Critics),
            "loss": (self.critic_loss, CriticLoss),
            "actor.loss": (self.actor_loss, ActorLoss),
        }
        own = (key for key, (part, ours) in parts.items() if type(part) is not ours)
        return next((f"{key}.name is your own" for key in own), None)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.backend == "fused":
            # These need Numba's JIT.
            from ddpg_lightning.agent.backends.fused import bf16, short_blocks
            from ddpg_lightning.agent.backends.fused.loop import FusedLoop

            if self.hyperparameters.allows_bf16 and bf16.IS_QUICKER:
                self.precision = "bf16"
                for network in self.modules():
                    if isinstance(network, StackedMLP):
                        network.in_bf16 = True
            self.fused = FusedLoop(self.threads)
            self.fused.warm_up(has_encoder=self.encoder is not None)
            if type(self) is DDPGAgent:
                self.fit_short_blocks = short_blocks.prepared(self.fused, self)

    @functools.cached_property
    def target_networks(self) -> TargetNetworks:
        actor, ema = functools.partial(self.actions_of, self.target_actor), self.ema_critics
        return TargetNetworks(
            actor=actor,
            smoothed_actor=lambda observations: with_noise(
                actor(observations), *self.smoothing_now()
            ),
            critics=functools.partial(self.q_of, self.target_critics),
            ema_critics=None if ema is None else functools.partial(self.q_of, ema),
        )

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """A loss that is a module is trained with its network."""
        sides = (self.actor, self.actor_loss), (self.critics, self.critic_loss)
        self.actor_optimizer, self.critic_optimizer = (
            torch.optim.Adam(
                [
                    each
                    for part in side
                    if isinstance(part, nn.Module)
                    for each in part.parameters()
                ],
                rate,
                fused=True,
            )
            for side, rate in zip(sides, self.learning_rates, strict=True)
        )
        optimizers: list[torch.optim.Optimizer] = [self.actor_optimizer, self.critic_optimizer]
        if self.encoder:
            self.encoder_optimizer = torch.optim.Adam(
                self.encoder.parameters(), embedding.LEARNING_RATE, fused=True
            )
            optimizers.append(self.encoder_optimizer)
        if self.cost_critics:
            self.cost_optimizer = torch.optim.Adam(
                self.cost_critics.parameters(), self.learning_rates[1], fused=True
            )
            optimizers.append(self.cost_optimizer)
        return optimizers

    def slow_copies(self) -> list[tuple[str, Any, Any]]:
        copies = [
            ("actor_tau", self.target_actor, self.actor),
            ("tau", self.target_critics, self.critics),
            ("tau", self.target_cost_critics, self.cost_critics),
            ("ema_tau", self.ema_critics, self.critics),
            ("tau", self.target_encoder, self.slow_encoder),
            ("tau", self.slow_encoder, self.encoder),
        ]
        return [each for each in copies if each[1] is not None]

    def actor_operations(self, target: bool) -> list[Operation]:
        return self.actor_reader.operations(self.target_actor if target else self.actor)

    def loss_weights(self) -> dict[str, float]:
        if not isinstance(self.critic_loss, LearnedConsensusLoss):
            return {}
        return dict(zip(["alpha", "beta", "eta"], self.critic_loss.weights().tolist(), strict=True))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["agent"] |= {name: state_of(getattr(self, name)) for name in STATEFUL_PARTS}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        for name in STATEFUL_PARTS:
            restore_state(getattr(self, name), checkpoint["agent"].get(name))


def slow_copy(network: nn.Module) -> nn.Module:
    copied = copy.deepcopy(network).requires_grad_(False)
    # Ours has no modes, and Lightning warns of any module that it finds in eval mode.
    return copied if isinstance(copied, StackedMLP | Encoder) else copied.eval()
