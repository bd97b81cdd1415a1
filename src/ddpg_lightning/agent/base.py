"""What the dataset and the callbacks ask of a LightningModule, and the part that all share."""

from abc import ABC, abstractmethod
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from ddpg_lightning.agent.inner_loop import BlockLosses
from ddpg_lightning.agent.targets import smoothed
from ddpg_lightning.config.schema import Config
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.operations import Operation


class Agent(pl.LightningModule, ABC):
    backend: str

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.config = config
        self.updates = 0
        # Stock callbacks need what this turns on. It costs 4 ms an episode, and ours do not.
        self.is_monitored = True
        # Of this epoch: each block's number of updates, and its losses.
        self.block_losses: list[tuple[int, BlockLosses]] = []

    @abstractmethod
    def fit_block(self, block: Transitions) -> BlockLosses:
        """One update for each minibatch of [U, batch] transitions."""

    @abstractmethod
    def slow_copies(self) -> dict[str, tuple[nn.Module, nn.Module]]:
        """(slow, online) networks, by the rate that joins them: `tau`, `actor_tau` or `ema_tau`."""

    @abstractmethod
    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Q of each online critic, [K, N], without gradients."""

    @abstractmethod
    def td_errors(self, batch: Transitions) -> Tensor:
        """[N] absolute errors."""

    @abstractmethod
    def actor_operations(self, target: bool) -> list[Operation]:
        """The online or the target actor, from a scaled observation to [−1, 1]."""

    @abstractmethod
    def loss_weights(self) -> dict[str, float]:
        """Those that change during training."""

    def training_step(self, block: Transitions, batch_idx: int) -> None:
        losses = self.fit_block(block)
        if self.is_monitored and not self.block_losses:
            self.count_global_step()
        self.updates += len(block.rewards)
        self.block_losses.append((len(block.rewards), losses))

    def on_train_epoch_end(self) -> None:
        self.block_losses = []

    def log_for_monitors(self, name: str, value: float) -> None:
        """Not for loggers, which would get it against the wrong axis."""
        if self.is_monitored:
            self.log(name, value, logger=False)

    def count_global_step(self) -> None:
        """Lightning's ModelCheckpoint skips an epoch in which no wrapped optimiser has stepped.

        There are no gradients now, so this step changes no weight.
        """
        optimizers = self.optimizers()
        (optimizers[0] if isinstance(optimizers, list) else optimizers).step()

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # the replay is on the device already

    def smooth(self, actions: Tensor) -> Tensor:
        target = self.config.target
        if not target.smoothing:
            return actions
        noise = torch.empty_like(actions).normal_(std=float(target.smoothing))
        return smoothed(actions, noise, target.smoothing_clip)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        on_cuda = self.device.type == "cuda"
        checkpoint["agent"] = {
            "updates": self.updates,
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(self.device) if on_cuda else None,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["agent"]
        self.updates = state["updates"]
        torch.set_rng_state(state["rng"])
        if state["cuda_rng"] is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(state["cuda_rng"])
