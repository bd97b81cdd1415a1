"""The LightningModule: an actor, K critics and their slow copies. It knows no environment."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.agent.backends.choosing import build_inner_loop, choose_backend
from ddpg_lightning.agent.base import Agent
from ddpg_lightning.agent.critic_loss import LearnedConsensusLoss, build_critic_loss
from ddpg_lightning.agent.inner_loop import BlockLosses, Learner
from ddpg_lightning.agent.networks import StackedMLP
from ddpg_lightning.agent.own_networks import build_actor, build_critics
from ddpg_lightning.agent.targets import TargetNetworks, build_td_target, compressed, expanded
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.part_state import restore_state, state_of
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.operations import Operation


class DDPGAgent(Agent):
    def __init__(self, config: Config, observation_size: int, action_size: int) -> None:
        super().__init__(config)
        self.backend = choose_backend(config, on_cpu=runs_on_cpu(config.accelerator))
        self.actor = build_actor(config, observation_size, action_size)
        self.critics = build_critics(config, observation_size, action_size)
        self.target_actor = slow_copy(self.actor)
        self.target_critics = slow_copy(self.critics)
        self.ema_critics = slow_copy(self.critics) if config.ema.share else None
        self.actor_reader = ActorReader(self.actor, observation_size)
        self.td_target = build_td_target(config)
        self.critic_loss = build_critic_loss(config.loss)

    def setup(self, stage: str) -> None:
        if self.backend == "fused" and self.trainer.strategy.root_device.type != "cpu":
            self.backend = choose_backend(self.config, on_cpu=False)
        self.inner_loop = loop = build_inner_loop(self.config, self.backend)
        actor, critics, ema = self.target_actor, self.target_critics, self.ema_critics
        self.target_networks = TargetNetworks(
            actor=lambda observations: loop.actions(actor, observations),
            smoothed_actor=lambda observations: self.smooth(loop.actions(actor, observations)),
            critics=lambda *inputs: self.q_of(critics, *inputs),
            ema_critics=None if ema is None else lambda *inputs: self.q_of(ema, *inputs),
        )

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        critic_side = list(self.critics.parameters())
        if isinstance(self.critic_loss, nn.Module):
            critic_side += self.critic_loss.parameters()
        optimizers: list[torch.optim.Optimizer] = [
            torch.optim.Adam(self.actor.parameters(), self.config.actor.learning_rate, fused=True),
            torch.optim.Adam(critic_side, self.config.critics.learning_rate, fused=True),
        ]
        self.learner = Learner(self.actor, self.critics, self.critic_loss, *optimizers)
        return optimizers

    def fit_block(self, block: Transitions) -> BlockLosses:
        targets = self.td_targets(block.flatten()).reshape(-1, *block.rewards.shape)
        return self.inner_loop.fit(
            self.learner, block.observations, block.actions, targets, self.updates
        )

    def slow_copies(self) -> dict[str, tuple[nn.Module, nn.Module]]:
        copies = {
            "actor_tau": (self.target_actor, self.actor),
            "tau": (self.target_critics, self.critics),
        }
        if self.ema_critics is not None:
            copies["ema_tau"] = self.ema_critics, self.critics
        return copies

    def td_targets(self, batch: Transitions) -> Tensor:
        """What each critic is fitted to, [K, N]: y, compressed if that is on."""
        targets = self.td_target(batch, self.target_networks)
        count, rows = self.config.critics.count, len(batch.rewards)
        if targets.shape not in [(rows,), (1, rows), (count, rows)]:
            raise InputError(
                f"target.name: {self.config.target.name} gave shape {list(targets.shape)}, "
                f"not [N] = {[rows]} or [K, N] = {[count, rows]}"
            )
        targets = compressed(targets.detach().float(), self.config.target.compression)
        return targets.expand(count, rows)

    def q_of(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        outputs = self.inner_loop.values(critics, observations, actions)
        return expanded(outputs, self.config.target.compression)

    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Q of each online critic, [K, N], with any dropout or running statistics held."""
        self.critics.eval()
        values = self.q_of(self.critics, observations, actions)
        self.critics.train()
        return values

    def td_errors(self, batch: Transitions) -> Tensor:
        """|y_i − Q_i|, averaged over the critics (eq. 12), [N]."""
        values = self.values(batch.observations, batch.actions)
        errors = self.td_targets(batch) - compressed(values, self.config.target.compression)
        return errors.abs().mean(dim=0)

    def actor_operations(self, target: bool) -> list[Operation]:
        return self.actor_reader.operations(self.target_actor if target else self.actor)

    def loss_weights(self) -> dict[str, float]:
        if not isinstance(self.critic_loss, LearnedConsensusLoss):
            return {}
        return dict(zip(["alpha", "beta", "eta"], self.critic_loss.weights().tolist(), strict=True))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["agent"]["td_target"] = state_of(self.td_target)
        checkpoint["agent"]["critic_loss"] = state_of(self.critic_loss)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        state = checkpoint["agent"]
        restore_state(self.td_target, state["td_target"])
        restore_state(self.critic_loss, state["critic_loss"])


def slow_copy(network: nn.Module) -> nn.Module:
    copied = copy.deepcopy(network).requires_grad_(False)
    # Ours has no modes, and Lightning warns of any module that it finds in eval mode.
    return copied if isinstance(copied, StackedMLP) else copied.eval()


def runs_on_cpu(accelerator: str) -> bool:
    return accelerator == "cpu" or (accelerator == "auto" and not torch.accelerator.is_available())
