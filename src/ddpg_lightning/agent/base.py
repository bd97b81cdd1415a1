"""What every agent shares: its place in Lightning's loop, its checkpoint, and its policy."""

import functools
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from ddpg_lightning.agent.curves import Curves
from ddpg_lightning.agent.hooks import announce
from ddpg_lightning.agent.targets import smoothed
from ddpg_lightning.config.schema import OptimizerConfig
from ddpg_lightning.engine.cuda_graphs import CudaGraphEngine
from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.kernels import bf16
from ddpg_lightning.engine.objective import Function, MovingAverage, Objective
from ddpg_lightning.errors import Diverged, InputError
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.policy.operations import Actor, Operation, chain
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import bytes_to_tensor
from ddpg_lightning.storage.migration import RUN_KEY, migrate
from ddpg_lightning.versions import VERSIONS, refuse_newer

log = logging.getLogger(__name__)


class Agent(pl.LightningModule, ABC):
    critic_count: int
    needs_single_steps = reads_images = False
    actor_optimizer: torch.optim.Optimizer | None = None
    remedies: dict[str, str]  # settings to try, by symptom: `saturated`, `runaway`, `diverged`

    def __init__(
        self,
        dataset: ExperienceDataset,
        block_size: int,
        backend: str,
        threads: int | None,
        smoothing_clip: float | None,
        optimizer: OptimizerConfig | None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if dataset.store.replay.layout.pixels and not self.reads_images:
            raise InputError(f"{type(self).__name__} cannot read images. Use ImageAgent.")
        self.automatic_optimization = False
        self.dataset = dataset
        dataset.attach(self)
        dataset.configure(block_size=block_size, **settings)
        self.hyperparameters = dataset.hyperparameters
        self.block_size = block_size  # updates between two moves of the target networks
        self.asked_backend, self.threads = backend, threads
        self.optimizer_config = optimizer or OptimizerConfig()
        # Values that change during a run are tensors, so that a recording follows them.
        self.smoothing = nn.Buffer(torch.tensor(self.hyperparameters.smoothing), persistent=False)
        self.smoothing_clip = smoothing_clip
        self.engine = EagerEngine(block_size)
        self.updates, self.has_rates = 0, False
        # `SoftUpdate` hands these over where nothing watches single blocks. Short ones then come
        # several to a batch, since a step of Lightning's costs as much as two small updates.
        self.averages: Callable[[], list[MovingAverage]] | None = None
        # Stock callbacks need what this turns on. It costs 4 ms an episode, and ours do not.
        self.is_monitored = True
        self.losses: dict[str, tuple[float, int]] = {}  # this epoch's sums and counts

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this twice for each hook, and torch would look for a parameter each time.
        if name == "_current_fx_name":
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    @abstractmethod
    def fit_block(self, block: Block) -> dict[str, Tensor]:
        """Make an update for each minibatch. Gives the losses by name, each before its step."""

    @abstractmethod
    def target_networks(self) -> list[tuple[str, nn.Module, nn.Module]]:
        """A rate (`tau`, `actor_tau` or `ema_tau`), a target network and the one it follows."""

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
        return self.averages is not None

    @property
    def backend(self) -> str:
        """`fused`, `cuda_graphs`, `torch`, or `mixed` where a step could not be recorded."""
        return self.engine.backend

    @property
    def precision(self) -> str:
        """The precision of the operands of the wide matrix products."""
        is_rounded = isinstance(self.engine, FusedEngine) and self.engine.setup.in_bf16
        return "bf16" if is_rounded else "float32"

    def adam(self, *parts: Any, rate: float, **options: Any) -> torch.optim.Optimizer:
        """Returns Adam, or AdamW, for the parameters of those parts that are modules."""
        modules = nn.ModuleList(each for each in parts if isinstance(each, nn.Module))
        decay = self.optimizer_config.weight_decay
        kind = torch.optim.AdamW if decay else torch.optim.Adam
        return kind(modules.parameters(), rate, weight_decay=decay, fused=True, **options)

    def objective(
        self, name: str, optimizer: torch.optim.Optimizer, *losses: Function, every: int = 1
    ) -> Objective:
        norm = self.optimizer_config.max_gradient_norm
        return Objective(name, losses, every, optimizer=optimizer, max_gradient_norm=norm)

    def with_noise(self, actions: Tensor) -> Tensor:
        """Target policy smoothing."""
        return smoothed(actions, self.smoothing * torch.randn_like(actions), self.smoothing_clip)

    def adopt(self, block: Block) -> None:
        """Take a block's hyperparameters. A rate is set only as it changes, so schedulers hold."""
        old, new = self.hyperparameters, block.hyperparameters
        for optimizer in self.trainer.optimizers:
            if optimizer is self.actor_optimizer:
                if new.actor_learning_rate != old.actor_learning_rate or not self.has_rates:
                    optimizer.param_groups[0]["lr"] = new.actor_learning_rate
            elif new.learning_rate_scale != old.learning_rate_scale or not self.has_rates:
                optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * new.learning_rate_scale
        self.smoothing.fill_(new.smoothing)
        vars(self).update(hyperparameters=new, has_rates=True)

    def choose_engine(self, device: torch.device) -> EagerEngine:
        is_on_cpu = device.type == "cpu"
        obstacle = "NUMBA_DISABLE_JIT is set" if is_on_cpu else "it runs only on the CPU"
        if self.asked_backend == "torch":
            return EagerEngine(self.block_size)
        if is_on_cpu and not numba.config.DISABLE_JIT:
            in_bf16 = self.hyperparameters.allows_bf16 and bf16.IS_QUICKER
            is_strict, seed = self.asked_backend == "fused", self.dataset.collector.seed
            return FusedEngine(self.block_size, self.threads, in_bf16, is_strict, seed)
        if self.asked_backend == "fused":
            raise InputError(
                f"backend=fused cannot be used: {obstacle}. Set backend=auto or torch."
            )
        if device.type == "cuda":
            return CudaGraphEngine(self.block_size, device)
        log.warning("Using the torch back end, not the fused one: %s.", obstacle)
        return EagerEngine(self.block_size)

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        if trainer.world_size > 1:
            raise InputError("a run trains on one device. Give the Trainer devices=1.")
        if trainer.precision != "32-true":
            raise InputError(f"training is in float32 only; the Trainer has {trainer.precision}")
        self.engine = self.choose_engine(trainer.strategy.root_device)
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
        if self.is_monitored and not self.losses:
            self.count_global_step()
        self.adopt(block)
        losses = self.fit_block(block)
        vars(self)["updates"] += block.updates
        for name, values in losses.items():
            total, count = self.losses.get(name, (0.0, 0))
            self.losses[name] = total + (added := float(values.sum())), count + values.numel()
            if not math.isfinite(added):
                raise self.diverged(f"the {name} loss is not finite ({added})")

    def on_train_epoch_end(self) -> None:
        # Each loss is taken before its step, so the last step could still have gone wrong.
        for name, weights in self.named_parameters() if self.losses else ():
            if weights.requires_grad and not weights.isfinite().all():
                raise self.diverged(f"{name} is not finite")
        self.losses = {}

    def diverged(self, what: str) -> Diverged:
        dataset = self.dataset
        scaling = self.dataset.scaling.config
        remedy = self.remedies["diverged"]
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
        return chain(self.dataset.scaling_operation(), self.actor_operations(target=False))

    def sigma_operations(self) -> list[Operation]:
        return []

    def network_inputs(self, inputs: np.ndarray) -> Tensor:
        """What the networks read of a policy's raw inputs, [N, input]."""
        scaled = self.dataset.scaling.scaled(self.dataset.store.replay.layout.numbers(inputs))
        return torch.from_numpy(scaled).to(self.device)

    def load_encoder(self, operations: list[Operation]) -> list[Operation]:
        """Takes the weights of those that come before the actor, and gives the others."""
        return operations

    def curves(self) -> dict[str, float]:
        """The state of its optional parts."""
        return {}

    def target_policy(self) -> Policy:
        """A copy of the target actor and its scaling, which later updates leave alone."""
        policy = self.dataset.policy(self.actor_operations(target=True))
        policy.unchecked_bounds = tuple(bound.name for bound in self.dataset.bounds)
        return policy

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


def saturation_remedy(penalty: float) -> str:
    """Returns the setting to try when the actor saturates under this penalty."""
    return f"actor.saturation_penalty={max(1e-3, 10 * penalty):g}"


def log_at_step(logger: Any, dataset: ExperienceDataset, metrics: Any, step: Any = None) -> None:
    type(logger).log_metrics(logger, metrics, dataset.steps)
