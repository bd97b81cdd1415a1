"""Runs the parts in a Trainer, in a run folder."""

import contextlib
import dataclasses
import json
import logging
import shlex
import signal
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import threadpoolctl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from ddpg_lightning.callbacks.checkpoint import TimedCheckpoint
from ddpg_lightning.callbacks.divergence import Diverged
from ddpg_lightning.callbacks.logs import RunRecords
from ddpg_lightning.callbacks.progress import Progress
from ddpg_lightning.callbacks.signals import GracefulStop
from ddpg_lightning.callbacks.video import Clips
from ddpg_lightning.config.loading import Overrides, config_to_yaml
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.probe import Probe
from ddpg_lightning.errors import InputError, Interrupted, RunError, UserCodeError
from ddpg_lightning.evaluation.video import prepare_filming
from ddpg_lightning.policy.file import load_policy
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import STOPPED_BY_SIGNAL, RunFolder
from ddpg_lightning.training.assemble import Parts, assemble_from
from ddpg_lightning.training.resume import plan_resumption, refuse_changed_simulator
from ddpg_lightning.training.summary import summarise


@dataclasses.dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    run_dir: Path
    policy: Policy

    def __iter__(self) -> Iterator[Any]:
        """For `summary, policy = train(...)`."""
        return iter((self.summary, self.policy))


def start_run(config: Config, progress: bool) -> Result:
    """In `config.run_dir`, or in a new folder under runs/."""
    if config.run_dir:
        RunFolder(config.run_dir).refuse_overwriting()
    if config.evaluation.video:
        prepare_filming(config.evaluation.video)
    # The saved config names no folder, so that the run can be moved, or repeated from it.
    portable = dataclasses.replace(config, run_dir=None)
    with prepared(portable) as parts:
        folder = RunFolder.create(config)
        with folder.locked():
            folder.refuse_overwriting()
            write_atomically(folder.config, config_to_yaml(portable).encode())
            return fit(parts, folder, None, progress)


def resume_run(folder: RunFolder, overrides: Overrides, progress: bool) -> Result:
    """A finished run with nothing changed is left as it is."""
    with folder.locked():
        plan = plan_resumption(folder, overrides)
        if plan.config.evaluation.video:
            prepare_filming(plan.config.evaluation.video)
        if plan.run and plan.config.checkpoint.check_env:
            refuse_changed_simulator(folder, plan.config, plan.run)
        if not plan.is_changed and (summary := folder.read_summary()):
            return Result(summary, folder.path, load_policy(folder.policy))
        # Absolute, since Lightning takes a path that begins with "http" for a URL.
        start_from = folder.checkpoint.absolute() if plan.run else None
        with prepared(plan.config, plan.probe, is_resumed=start_from is not None) as parts:
            return fit(parts, folder, start_from, progress)


@contextlib.contextmanager
def prepared(
    config: Config, probe: Probe | None = None, is_resumed: bool = False
) -> Iterator[Parts]:
    """Refuse all that can be refused before a file is touched. Undo process-wide settings after."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="pytorch_lightning.utilities._pytree")
        for logger in map(logging.getLogger, ["pytorch_lightning", "lightning_fabric"]):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        if config.accelerator != "cpu":
            build_trainer(config)
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        parts = assemble_from(config, probe, is_resumed)
        undo.callback(parts.dataset.simulator.close)
        undo.callback(parts.threshold_stop.judge.close)
        # The fused loop has threads of its own, which those of torch and BLAS would fight.
        torch.set_num_threads(config.threads if parts.agent.backend == "torch" else 1)
        undo.enter_context(threadpoolctl.threadpool_limits(1, user_api="blas"))
        yield parts


def build_trainer(config: Config, **settings: Any) -> pl.Trainer:
    try:
        return pl.Trainer(
            **{"logger": False, "enable_checkpointing": False, **settings},
            accelerator=config.accelerator,
            devices=1,
            max_epochs=-1,
            enable_progress_bar=False,
            enable_model_summary=False,
            # A run is one process, also inside a cluster's job.
            plugins=[LightningEnvironment()],
        )
    except MisconfigurationException:
        raise InputError(
            f"accelerator={config.accelerator}: torch finds no such device here. Use cpu."
        ) from None


def fit(parts: Parts, folder: RunFolder, start_from: Path | None, progress: bool) -> Result:
    config, threshold_stop = parts.dataset.config, parts.threshold_stop
    parts.agent.is_monitored = False
    records = RunRecords(folder, threshold_stop, parts.written)
    signals = GracefulStop(announces=progress)
    threshold_stop.is_interrupted = lambda: signals.received is not None
    checkpoint = TimedCheckpoint(parts.dataset, folder.checkpoint, config.checkpoint.every_seconds)
    callbacks = [records, Clips(folder, threshold_stop), *parts.callbacks, signals, checkpoint]
    if progress:
        verb = "Resuming" if start_from else "Training"
        title = (
            f"{verb} {config.algorithm} on {config.env.id}, seed {config.seed}, in {folder.path}"
        )
        callbacks.append(Progress(threshold_stop, title))
    trainer = build_trainer(
        config, logger=records.events, callbacks=callbacks, enable_checkpointing=True
    )
    try:
        with failures_placed(parts):
            trainer.fit(parts.agent, parts.dataset, ckpt_path=start_from, weights_only=True)
    except (RunError, Interrupted) as error:
        if checkpoint.saved_episodes is not None:
            error.add_note(what_is_kept(checkpoint, folder, not isinstance(error, Diverged)))
        raise

    is_finished = threshold_stop.solved or (
        parts.budget_stop.spent and threshold_stop.final_return is not None
    )
    reason = "solved" if threshold_stop.solved else parts.budget_stop.spent
    summary = summarise(
        parts, STOPPED_BY_SIGNAL if signals.received and not is_finished else reason
    )
    write_atomically(folder.summary, json.dumps(summary, indent=2).encode() + b"\n")
    if signals.received:
        stopped = Interrupted(
            signals.received, f"Stopped by {signal.Signals(signals.received).name}."
        )
        stopped.add_note(what_is_kept(checkpoint, folder))
        raise stopped
    return Result(summary, folder.path, load_policy(folder.policy))


@contextlib.contextmanager
def failures_placed(parts: Parts) -> Iterator[None]:
    """Say where training stood when a part, such as the user's own target, raised."""
    try:
        yield
    except (InputError, RunError, OSError):
        raise
    except Exception as error:
        raise UserCodeError(
            f"training raised {error!r}, after {parts.dataset.simulator.steps:,} steps of "
            f"training episode {parts.dataset.episodes:,}"
        ) from error


def what_is_kept(checkpoint: TimedCheckpoint, folder: RunFolder, can_resume: bool = True) -> str:
    kept = (
        f"The last checkpoint is at episode {checkpoint.saved_episodes:,}, step "
        f"{checkpoint.saved_steps:,}"
    )
    if not can_resume:
        return f"{kept}."
    lost = checkpoint.dataset.steps - checkpoint.saved_steps
    replayed = f"; the {lost:,} steps since then will be replayed" if lost else ""
    return f"{kept}{replayed}.\nCarry on with: --resume {shlex.quote(str(folder.path))}"
