"""IntelAC's LightningModule: one network, one optimiser and one target copy."""

import copy
import statistics
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.agent.base import Agent, saturation_remedy
from ddpg_lightning.agent.intel_ac.equations import FIRST_RHO, joint_loss, next_rho
from ddpg_lightning.agent.intel_ac.network import SharedNetwork
from ddpg_lightning.agent.targets import bootstrap
from ddpg_lightning.config.schema import OptimizerConfig
from ddpg_lightning.engine.objective import Batch, Forward
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.policy.operations import Operation

ADAM_BETAS = (0.5, 0.99)


class IntelAgent(Agent):
    joins_blocks = False  # ρ moves between them

    def __init__(
        self,
        dataset: ExperienceDataset,
        width: int,
        learning_rate: float,
        block_size: int,
        smoothing: tuple[float, float | None],
        backend: str,
        threads: int | None = None,
        optimizer: OptimizerConfig | None = None,
        saturation_penalty: float = 0.0,
        averages_actor: bool = False,
    ) -> None:
        super().__init__(
            *(dataset, block_size, backend, threads, smoothing[1], optimizer),
            smoothing=smoothing[0],
            actor_learning_rate=learning_rate,
            critic_learning_rate=learning_rate,
            target_rule="separate",
            saturation_penalty=saturation_penalty,
        )
        self.learning_rate, self.critic_count = learning_rate, 1
        self.remedies = dict.fromkeys(["runaway", "diverged"], "a lower critics.learning_rate")
        self.remedies["saturated"] = saturation_remedy(saturation_penalty)
        self.network = SharedNetwork(dataset.input_size, dataset.action_size, width)
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        # The target is a whole copy, and so as erratic as the network. This one is only played.
        self.average = copy.deepcopy(self.target_network) if averages_actor else None
        self.actor_reader = ActorReader(self.network, dataset.input_size)
        self.rho = FIRST_RHO
        self.losses_since_move: list[float] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = self.adam(self.network, rate=self.learning_rate, betas=ADAM_BETAS)
        self.steps = (
            Forward("target", [self.targets]),
            self.objective("joint", optimizer, self.loss),
        )
        return optimizer

    def fit_block(self, block: Block) -> dict[str, Tensor]:
        columns = block.transitions.columns()
        columns["rho"] = columns["rewards"].new_full((block.updates,), self.rho)
        saturation = block.hyperparameters.saturation_penalty
        columns["saturation"] = torch.full_like(columns["rho"], saturation)
        averages = self.averages() if self.averages else []
        losses = self.engine.run(self.steps, columns, self.updates, ["critic", "actor"], averages)
        self.losses_since_move += losses["critic"].tolist()
        if (self.updates + block.updates) % self.block_size == 0:
            self.rho = next_rho(self.rho, statistics.fmean(self.losses_since_move))
            self.losses_since_move = []
        return losses

    def targets(self, batch: Batch) -> dict[str, Tensor]:
        """y = r + d · ½[Q′(s′, ā) + Q′(s′, ā + noise)], and ā = μ′(s′)."""
        target, after = self.target_network, batch["next_observations"]
        actions = target(after).tanh()
        values = (target.value(after, actions) + target.value(after, self.with_noise(actions))) / 2
        y = bootstrap(batch["rewards"], batch["discounts"], values)
        return {"targets": y, "target_actions": actions}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        observations = batch["observations"]
        values, outputs, next_outputs = self.network.value_and_actions(
            observations, batch["actions"], batch["next_observations"]
        )
        critic_loss = functional.huber_loss(values, batch["targets"])
        actor_values = self.target_network.value(observations, outputs.tanh())
        drift = next_outputs.tanh(), batch["target_actions"]
        loss = joint_loss(critic_loss, *drift, actor_values, batch["rho"])
        loss = loss + batch["saturation"] * outputs.square().mean()
        return {"joint": loss, "critic": critic_loss, "actor": -actor_values.mean()}

    def target_networks(self) -> list[tuple[str, nn.Module, nn.Module]]:
        followers = {"tau": self.target_network, "actor_tau": self.average}
        return [(rate, each, self.network) for rate, each in followers.items() if each]

    @torch.no_grad()
    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.network.value(observations, actions).unsqueeze(0)

    def td_errors(self, block: Block) -> Tensor:
        self.adopt(block)
        steps = block.transitions.flatten()
        targets = self.targets(steps.columns())["targets"]
        return (targets - self.values(steps.observations, steps.actions)[0]).abs()

    def actor_operations(self, target: bool) -> list[Operation]:
        played = self.average or self.target_network
        return self.actor_reader.operations(played if target else self.network)

    def loss_weights(self) -> dict[str, float]:
        return {"rho": self.rho}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["agent"] |= {"rho": self.rho, "losses_since_move": self.losses_since_move}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.rho = checkpoint["agent"]["rho"]
        self.losses_since_move = checkpoint["agent"]["losses_since_move"]
        # Earlier releases ignored `actor_tau`, so their checkpoints have no average.
        weights = checkpoint["state_dict"]
        for name in self.average.state_dict() if self.average else ():
            weights.setdefault(f"average.{name}", weights[f"target_network.{name}"])
