"""What every agent shares: its place in Lightning's loop, its checkpoint, and its policy."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from ddpg_lightning.agent.backends.choosing import choose_backend, quickest_actor
from ddpg_lightning.agent.curves import Curves
from ddpg_lightning.agent.hooks import announce
from ddpg_lightning.agent.losses import BlockLosses
from ddpg_lightning.errors import Diverged, InputError
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block, Transitions
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.policy.operations import Actor, Operation, chain
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import bytes_to_tensor
from ddpg_lightning.storage.migration import RUN_KEY, migrate
from ddpg_lightning.versions import VERSIONS, refuse_newer


class Agent(pl.LightningModule, ABC):
    asked_backend: str
    backend: str
    precision = "float32"  # of the products' operands
    critic_count: int
    smoothing_clip: float | None
    needs_single_steps = False
    block: Block  # the one under way
    remedies: dict[str, str]  # settings to try, by symptom: `saturated`, `runaway`, `diverged`

    def __init__(self, dataset: ExperienceDataset, block_size: int, **settings: Any) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.dataset = dataset
        dataset.attach(self)
        dataset.configure(block_size=block_size, **settings)
        self.hyperparameters = dataset.hyperparameters
        self.block_size = block_size  # updates between two moves of the slow copies
        self.updates, self.has_rates = 0, False
        # `SoftUpdate` lends its move where nothing watches single blocks. Short ones then come
        # several to a batch, since a step of Lightning's costs as much as two small updates.
        self.between_blocks: Callable[[], None] | None = None
        # Stock callbacks need what this turns on. It costs 4 ms an episode, and ours do not.
        self.is_monitored = True
        # Of this epoch: each block's number of updates, and its losses.
        self.block_losses: list[tuple[int, BlockLosses]] = []

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this twice for each hook, and torch would look for a parameter each time.
        if name == "_current_fx_name":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    @abstractmethod
    def fit_block(self, block: Transitions) -> BlockLosses:
        """One update for each minibatch of [U, batch] transitions."""

    @abstractmethod
    def slow_copies(self) -> list[tuple[str, Any, Any]]:
        """A rate (`tau`, `actor_tau` or `ema_tau`), a slow network and the one it follows."""

    @abstractmethod
    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Q of each online critic, [K, N], without gradients."""

    @abstractmethod
    def td_errors(self, block: Block) -> Tensor:
        """[N] absolute errors."""

    @abstractmethod
    def actor_operations(self, target: bool) -> list[Operation]:
        """The online or the target actor, from a scaled observation to [−1, 1]."""

    @abstractmethod
    def loss_weights(self) -> dict[str, float]:
        """Those that change during training."""

    def configure_callbacks(self) -> Curves:
        return Curves()

    @property
    def joins_blocks(self) -> bool:
        return self.between_blocks is not None

    def smoothing_now(self) -> tuple[float, float | None]:
        return self.hyperparameters.smoothing, self.smoothing_clip

    def adopt(self, block: Block) -> None:
        """Take a block's values. A learning rate is set only as it changes."""
        old, new = self.hyperparameters, block.hyperparameters
        vars(self).update(block=block, hyperparameters=new)
        for optimizer in self.trainer.optimizers:
            if optimizer is getattr(self, "actor_optimizer", None):
                if new.actor_learning_rate != old.actor_learning_rate or not self.has_rates:
                    optimizer.param_groups[0]["lr"] = new.actor_learning_rate
            elif new.learning_rate_scale != old.learning_rate_scale or not self.has_rates:
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * new.learning_rate_scale
        vars(self)["has_rates"] = True

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        if trainer.world_size > 1:
            raise InputError("a run trains on one device. Give the Trainer devices=1.")
        if trainer.precision != "32-true":
            raise InputError(f"training is in float32 only; the Trainer has {trainer.precision}")
        if self.backend == "fused" and trainer.strategy.root_device.type != "cpu":
            self.backend = choose_backend(self.asked_backend, "it runs only on the CPU")
        # Lightning would log against its count of batches, which means nothing here.
        for logger in trainer.loggers:
            vars(logger)["log_metrics"] = functools.partial(log_at_step, logger, self.dataset)
        self.dataset.announce = functools.partial(announce, trainer)
        self.online_actor()  # so that compiling comes before the run's clock starts

    def teardown(self, stage: str) -> None:
        for logger in self.trainer.loggers:
            vars(logger).pop("log_metrics", None)
        self.dataset.close_workers()

    def training_step(self, block: Block, batch_idx: int) -> None:
        self.adopt(block)
        for index, each in enumerate(block.split(self.block_size)):
            if index and self.between_blocks:
                self.between_blocks()
            self.block = each
            self.record(each.updates, self.fit_block(each.transitions))

    def record(self, updates: int, losses: BlockLosses) -> None:
        if self.is_monitored and not self.block_losses:
            self.count_global_step()
        self.updates += updates
        self.block_losses.append((updates, losses))
        for name, loss in ("critic", losses.critic), ("actor", losses.actor or 0.0):
            if not math.isfinite(loss):
                raise self.diverged(f"the {name} loss is not finite ({loss})")

    def on_train_epoch_end(self) -> None:
        # Each loss is taken before its step, so the last step could still have gone wrong.
        for name, weights in self.named_parameters() if self.block_losses else ():
            if weights.requires_grad and not weights.isfinite().all():
                raise self.diverged(f"{name} is not finite")
        self.block_losses = []

    def diverged(self, what: str) -> Diverged:
        dataset, scaling, remedy = (
            self.dataset,
            self.dataset.scaling.config,
            self.remedies["diverged"],
        )
        if not (scaling.observations and scaling.reward_size):
            remedy += ", and scaling.observations=true scaling.reward_size=0.1"
            remedy += " scaling.reward_span=null" if scaling.reward_span else ""
        length = sum(episode.length for episode in dataset.round[-1:])
        return Diverged(
            f"{what}, by update {self.updates:,}, after step {length:,} of "
            f"training episode {dataset.episodes:,}. Try a new run with {remedy}."
        )

    def log_for_monitors(self, name: str, value: float) -> None:
        if self.is_monitored:
            self.log(name, value, logger=False)

    def count_global_step(self) -> None:
        """Lightning's ModelCheckpoint skips an epoch in which no wrapped optimiser has stepped.

        There are no gradients now, so this step changes no weight.
        """
        optimizers = self.optimizers()
        (optimizers[0] if isinstance(optimizers, list) else optimizers).step()

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # the dataset has put it there

    def online_actor(self) -> Actor:
        return quickest_actor(self.online_operations())

    def online_operations(self) -> list[Operation]:
        return chain(self.dataset.scaling.operation(), self.actor_operations(target=False))

    def target_policy(self) -> Policy:
        """A copy of the target actor and its scaling, which later updates leave alone."""
        return self.dataset.policy(self.actor_operations(target=True))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        on_cuda = self.device.type == "cuda"
        checkpoint["agent"] = {
            "updates": self.updates,
            "rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(self.device) if on_cuda else None,
        }
        checkpoint[RUN_KEY] = checkpoint.get(RUN_KEY, {}) | {
            "version": VERSIONS["checkpoint"],
            "policy": bytes_to_tensor(policy_to_bytes(self.target_policy())),
            "experience": self.dataset.snapshot(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        refuse_newer("checkpoint", checkpoint[RUN_KEY]["version"], "the checkpoint")
        migrate(checkpoint)
        state = checkpoint["agent"]
        self.updates = state["updates"]
        self.dataset.restore(checkpoint[RUN_KEY]["experience"])
        torch.set_rng_state(state["rng"])
        if state["cuda_rng"] is not None and torch.cuda.is_available():
            torch.cuda.set_rng_state(state["cuda_rng"])


def log_at_step(logger: Any, dataset: ExperienceDataset, metrics: Any, step: Any = None) -> None:
    type(logger).log_metrics(logger, metrics, dataset.steps)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step down the loss, in this optimiser's parameters alone. No gradient is left."""
    parameters = [each for each in optimizer.param_groups[0]["params"] if each.requires_grad]
    torch.autograd.backward(loss, inputs=parameters)
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None
