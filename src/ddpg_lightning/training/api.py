"""Training from a Python program or a notebook."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import Logger

from ddpg_lightning.config.loading import (
    Overrides,
    Source,
    load_config,
    load_with_env,
    override_items,
)
from ddpg_lightning.config.plugins import PASSED, Passed, named
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.training.fit import Extras, Result, resume_run, start_run
from ddpg_lightning.training.real import resume_real, start_real

Factory = Callable[..., Any]


def train(
    config: Source | Factory | list[str] | tuple[str, ...] = None,
    overrides: Overrides = (),
    *,
    env: str | Factory | None = None,
    progress: bool = True,
    callbacks: Sequence[pl.Callback] = (),
    logger: Logger | Sequence[Logger] = (),
) -> Result:
    """Train until the task is solved or a budget runs out.

    `config` is a YAML file, a mapping or a loaded config. `overrides` are "key=value" texts or a
    mapping. `env` is an id, or a function that builds the environment. Overrides or such a
    function may also come first. `callbacks` and `logger` are added to ours.
    """
    extras = Extras.checked(progress, callbacks, logger)
    loaded = load_with_env(config, overrides, env)
    return (start_real if loaded.env.real else start_run)(loaded, extras)


def resume(
    run_dir: str | Path,
    overrides: Overrides = (),
    progress: bool = True,
    *,
    env: Factory | None = None,
    callbacks: Sequence[pl.Callback] = (),
    logger: Logger | Sequence[Logger] = (),
) -> Result:
    """Carry a run on from its checkpoint. Pass again any code that was passed to `train`."""
    folder, items = RunFolder.existing(run_dir), dict(override_items(overrides))
    if env is not None:
        saved = load_config(folder.config).env.id
        if not callable(env) or not (saved.startswith(PASSED) or named(env) == saved):
            raise InputError(f"this run builds {saved}, so it cannot take {env!r:.60} as its env")
        items["env.id"] = Passed(saved)
        items["env.id"].code = env
    carry_on = resume_real if load_config(folder.config).env.real else resume_run
    return carry_on(folder, items, Extras.checked(progress, callbacks, logger))
