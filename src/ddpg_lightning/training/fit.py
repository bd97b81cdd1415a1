"""Runs the parts in a Trainer, in a run folder."""

import contextlib
import dataclasses
import json
import logging
import os
import signal
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytorch_lightning as pl
import threadpoolctl
import torch
from pytorch_lightning.callbacks import ModelSummary, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from ddpg_lightning.callbacks.checkpoint import TimedCheckpoint
from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.callbacks.logs import Logs
from ddpg_lightning.callbacks.progress import Progress
from ddpg_lightning.callbacks.signals import GracefulStop
from ddpg_lightning.callbacks.soft_update import SoftUpdate
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.callbacks.video import Video
from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.config.loading import Overrides, config_to_yaml, load_config
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import (
    Diverged,
    InputError,
    Interrupted,
    RunError,
    SimulatorError,
    UserCodeError,
)
from ddpg_lightning.evaluation.video import prepare_filming
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import STOPPED_BY_SIGNAL, RunFolder
from ddpg_lightning.text import shell_command
from ddpg_lightning.training.assemble import Parts, Resumed, assemble_from
from ddpg_lightning.training.from_logs import add_model_scores, keep_plant
from ddpg_lightning.training.loggers import find_logger
from ddpg_lightning.training.resume import plan_resumption
from ddpg_lightning.training.summary import summarise
from ddpg_lightning.training.tracking import tracked

log = logging.getLogger(__name__)

threaded_processes: set[int] = set()  # those in which a run has given torch several threads


@dataclasses.dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    run_dir: Path
    policy: Policy

    def __iter__(self) -> Iterator[Any]:
        """Unpacks as `summary, policy`."""
        return iter((self.summary, self.policy))


OUR_CALLBACKS = SoftUpdate | Evaluation | ThresholdStop


class Extras(NamedTuple):
    """What a caller adds to a run."""

    progress: bool
    callbacks: Sequence[pl.Callback]
    loggers: Sequence[Logger]

    @classmethod
    def checked(cls, progress: bool, callbacks: Any, logger: Any) -> "Extras":
        """Checks callbacks and loggers, each given as for a Trainer. `logger=True` adds none."""
        callbacks, loggers = listed(callbacks), listed(logger)
        for each in callbacks:
            if isinstance(each, ProgressBar | ModelSummary | OUR_CALLBACKS):
                raise InputError(
                    f"callbacks: a run cannot take a {type(each).__name__}. Set config keys "
                    "for what ours do, or build your own Trainer."
                )
        return cls(progress, callbacks, loggers)


def listed(given: Any) -> list[Any]:
    if isinstance(given, Iterable):
        return list(given)
    return [] if given in (None, True, False) else [given]


def start_run(config: Config, extras: Extras) -> Result:
    """Trains a new run, in `config.run_dir` or in a new folder under runs/."""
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
            keep_plant(parts.config, folder)
            return fit(parts, folder, None, extras)


def resume_run(folder: RunFolder, overrides: Overrides, extras: Extras) -> Result:
    """Continues a run. A finished run with nothing changed is left as it is."""
    with folder.locked():
        if video := load_config(folder.config, overrides).evaluation.video:
            prepare_filming(video)
        plan = plan_resumption(folder, overrides)
        if not plan.is_changed and (summary := folder.read_summary()):
            return Result(summary, folder.path, read_policy(folder.policy))
        # Absolute, since Lightning takes a path that begins with "http" for a URL.
        start_from = folder.checkpoint.absolute() if plan.resumed else None
        with prepared(plan.config, plan.resumed) as parts:
            return fit(parts, folder, start_from, extras)


@contextlib.contextmanager
def prepared(config: Config, resumed: Resumed | None = None) -> Iterator[Parts]:
    """Refuse all that can be refused before a file is touched. Undo process-wide settings after."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="pytorch_lightning.utilities._pytree")
        for logger in map(logging.getLogger, ["pytorch_lightning", "lightning_fabric"]):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        for entry in config.logger:
            find_logger(entry)
        if config.accelerator != "cpu":
            build_trainer(config)
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        set_torch_threads(1)
        parts = undo.enter_context(contextlib.closing(assemble_from(config, resumed)))
        # The fused loop has threads of its own, which those of torch and BLAS would fight.
        set_torch_threads((config.threads or 1) if config.backend == "torch" else 1)
        undo.enter_context(threadpoolctl.threadpool_limits(1, user_api="blas"))
        yield parts


def set_torch_threads(count: int) -> None:
    """Sets torch's threads. A fork of a process that used OpenMP gets one, or it would hang."""
    if threaded_processes - {os.getpid()}:
        count = 1
    if count > 1:
        threaded_processes.add(os.getpid())
    torch.set_num_threads(count)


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
    except MisconfigurationException as error:
        if settings:
            raise InputError(str(error)) from None
        raise InputError(
            f"accelerator={config.accelerator}: torch finds no such device here. Use cpu."
        ) from None


def fit(parts: Parts, folder: RunFolder, start_from: Path | None, extras: Extras) -> Result:
    config, evaluation = parts.config, parts.evaluation
    parts.agent.is_monitored = bool(extras.callbacks)
    logs = Logs(folder, evaluation, config_to_yaml(parts.written))
    signals = GracefulStop(announces=extras.progress)
    checkpoint = TimedCheckpoint(parts.dataset, folder.checkpoint, config.checkpoint.every_seconds)
    callbacks = [logs, Video(folder, evaluation, config.evaluation.video), signals, checkpoint]
    if extras.progress:
        verb = "Resuming" if start_from else "Training"
        task = "the fitted model" if config.env.id == FITTED_PLANT else config.env.id
        title = f"{verb} {config.algorithm} on {task}, seed {config.seed}, in {folder.path}"
        callbacks.append(Progress(evaluation, parts.budget_stop, title))
    loggers = [*extras.loggers, *(find_logger(entry)(folder.path) for entry in config.logger)]
    trainer = build_trainer(
        config,
        logger=[logs.events, *loggers],
        callbacks=[*callbacks, *parts.callbacks, *extras.callbacks],
        enable_checkpointing=True,
        default_root_dir=folder.path.absolute(),
    )
    try:
        with failures_placed(parts), tracked(loggers, folder):
            trainer.fit(parts.agent, parts.dataset, ckpt_path=start_from, weights_only=True)
    except (RunError, InputError, Interrupted) as error:
        if checkpoint.saved_episodes is not None:
            error.add_note(what_is_kept(checkpoint, folder, error))
        raise

    is_scored = evaluation.history.last_at_step == parts.dataset.steps
    if parts.threshold_stop.solved:
        reason = "solved"
    elif signals.received and not (parts.budget_stop.spent and is_scored):
        reason = STOPPED_BY_SIGNAL
    else:
        reason = parts.budget_stop.spent or "callback"
    summary = summarise(parts, reason)
    if not signals.received:
        add_model_scores(summary, config, folder)
    write_atomically(folder.summary, json.dumps(summary, indent=2).encode() + b"\n")
    if signals.received:
        stopped = Interrupted(
            signals.received, f"Stopped by {signal.Signals(signals.received).name}."
        )
        stopped.add_note(what_is_kept(checkpoint, folder, stopped))
        raise stopped
    for caution in summary["cautions"]:
        log.warning("%s", caution)
    return Result(summary, folder.path, read_policy(folder.policy))


@contextlib.contextmanager
def failures_placed(parts: Parts) -> Iterator[None]:
    """Say where training stood when a part, such as the user's own target, raised."""
    try:
        yield
    except (InputError, RunError, OSError):
        raise
    except Exception as error:
        steps = sum(episode.length for episode in parts.dataset.round[-1:])
        raise UserCodeError(
            f"training raised {error!r}, after {steps:,} steps of "
            f"training episode {parts.dataset.episodes:,}"
        ) from error


def what_is_kept(checkpoint: TimedCheckpoint, folder: RunFolder, error: BaseException) -> str:
    kept = (
        f"The last checkpoint is at episode {checkpoint.saved_episodes:,}, step "
        f"{checkpoint.saved_steps:,}"
    )
    if isinstance(error, Diverged):
        return f"{kept}."
    lost = checkpoint.dataset.steps - checkpoint.saved_steps
    replayed = f"; the {lost:,} steps since then will be replayed" if lost else ""
    onward = ", from the next seed," if isinstance(error, SimulatorError) else ""
    return f"{kept}{replayed}.\nCarry on{onward} with: {shell_command('--resume', folder.path)}"
