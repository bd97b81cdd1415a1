"""IntelAC's LightningModule: one network, one optimiser and one target copy."""

import copy
import statistics
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.agent.backends.choosing import choose_backend
from ddpg_lightning.agent.base import Agent, descend
from ddpg_lightning.agent.intel_ac.equations import FIRST_RHO, joint_loss, next_rho
from ddpg_lightning.agent.intel_ac.network import SharedNetwork
from ddpg_lightning.agent.losses import BlockLosses
from ddpg_lightning.agent.targets import bootstrap, smoothing_noise, with_noise
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block, Transitions
from ddpg_lightning.policy.operations import Operation

ADAM_BETAS = (0.5, 0.99)
ROWS_AT_ONCE = 512  # more would spill from the cache


class IntelAgent(Agent):
    def __init__(
        self,
        dataset: ExperienceDataset,
        width: int,
        learning_rate: float,
        block_size: int,
        smoothing: tuple[float, float | None],
        backend: str,
    ) -> None:
        super().__init__(
            dataset,
            block_size,
            smoothing=smoothing[0],
            actor_learning_rate=learning_rate,
            critic_learning_rate=learning_rate,
            target_rule="separate",
        )
        self.asked_backend, self.backend = backend, choose_backend(backend, None)
        self.fused: Any = None
        self.learning_rate, self.smoothing_clip, self.critic_count = learning_rate, smoothing[1], 1
        self.remedies = dict.fromkeys(["runaway", "diverged"], "a lower critics.learning_rate")
        self.remedies["saturated"] = "algorithm=robust"
        self.network = SharedNetwork(dataset.input_size, dataset.action_size, width)
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        self.actor_reader = ActorReader(self.network, dataset.input_size)
        self.rho = FIRST_RHO
        self.losses_since_move: list[float] = []

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.backend == "fused":
            # This needs Numba's JIT.
            from ddpg_lightning.agent.backends.fused.intel_ac.loop import SharedLoop

            self.fused = SharedLoop(self.network, self.target_network)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate = self.learning_rate
        self.optimizer = torch.optim.Adam(self.network.parameters(), rate, ADAM_BETAS, fused=True)
        return self.optimizer

    def fit_block(self, block: Transitions) -> BlockLosses:
        if self.fused:
            noise = smoothing_noise(block.actions, *self.smoothing_now())
            losses = self.fused.fit_block(block, noise, self.rho, self.optimizer)
        else:
            targets = self.from_target_network(block)
            losses = torch.stack(list(map(self.update, block.minibatches(), *targets)))
        critic_losses, actor_losses, squared_errors = losses.T.tolist()
        self.losses_since_move += critic_losses
        if (self.updates + len(losses)) % self.block_size == 0:
            self.rho = next_rho(self.rho, statistics.fmean(self.losses_since_move))
            self.losses_since_move = []
        critic, actor, error = map(statistics.fmean, (critic_losses, actor_losses, squared_errors))
        return BlockLosses(critic, actor, error, error, 0.0)

    def from_target_network(self, block: Transitions) -> list[Tensor]:
        """y, ā and E′_s(s) of each minibatch. The target network stands still through a block."""
        flat = block.flatten()
        starts = range(0, len(flat.rewards), ROWS_AT_ONCE)
        results = [
            (*self.td_targets(rows), self.target_network.encode_observation(rows.observations))
            for rows in (flat.rows(slice(start, start + ROWS_AT_ONCE)) for start in starts)
        ]
        shape = block.rewards.shape
        return [torch.cat(each).unflatten(0, shape) for each in zip(*results, strict=True)]

    def update(
        self, batch: Transitions, targets: Tensor, target_next_actions: Tensor, encoded: Tensor
    ) -> Tensor:
        """Gives the critic's loss, −Q′(s, μ(s)) and the squared TD error, from before the step."""
        values, actions, next_actions = self.network.value_and_actions(
            batch.observations, batch.actions, batch.next_observations
        )
        critic_loss = functional.huber_loss(values, targets)
        actor_values = self.target_network.value_of_encoded(encoded, actions)
        loss = joint_loss(critic_loss, next_actions, target_next_actions, actor_values, self.rho)
        descend(self.optimizer, loss)
        with torch.no_grad():
            squared_error = functional.mse_loss(values, targets)
            return torch.stack([critic_loss, -actor_values.mean(), squared_error])

    def td_targets(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """y = r + d · ½[Q′(s′, ā) + Q′(s′, ā + noise)], and ā = μ′(s′)."""
        after = batch.next_observations
        actions = self.target_network(after).tanh()
        both = torch.cat([actions, with_noise(actions, *self.smoothing_now())])
        values = self.target_network.value(after.repeat(2, 1), both).view(2, -1).mean(dim=0)
        return bootstrap(batch.rewards, batch.discounts, values), actions

    def slow_copies(self) -> list[tuple[str, Any, Any]]:
        return [("tau", self.target_network, self.network)]

    @torch.no_grad()
    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.network.value(observations, actions).unsqueeze(0)

    def td_errors(self, block: Block) -> Tensor:
        self.adopt(block)
        batch = block.transitions.flatten()
        targets, _ = self.td_targets(batch)
        return (targets - self.values(batch.observations, batch.actions)[0]).abs()

    def actor_operations(self, target: bool) -> list[Operation]:
        return self.actor_reader.operations(self.target_network if target else self.network)

    def loss_weights(self) -> dict[str, float]:
        return {"rho": self.rho}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["agent"] |= {"rho": self.rho, "losses_since_move": self.losses_since_move}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.rho = checkpoint["agent"]["rho"]
        self.losses_since_move = checkpoint["agent"]["losses_since_move"]
