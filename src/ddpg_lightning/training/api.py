"""Training from a Python program or a notebook."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ddpg_lightning.config.loading import Overrides, Source, load_config, override_items
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.making import LENT, id_of_factory, lending
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.training.fit import Result, resume_run, start_run

Factory = Callable[..., Any]


def train(
    config: Source | Factory | list[str] | tuple[str, ...] = None,
    overrides: Overrides = (),
    *,
    env: str | Factory | None = None,
    progress: bool = True,
) -> Result:
    """Train until the task is solved or a budget runs out.

    `config` is a YAML file, a mapping or a loaded config. `overrides` are "key=value" texts or a
    mapping. `env` is an id, or a function that builds the environment. Overrides or such a
    function may also come first.
    """
    if isinstance(overrides, bool):  # as in train(config, False)
        overrides, progress = (), overrides
    items = dict(override_items(overrides))
    if isinstance(config, list | tuple):
        items = dict(override_items(config)) | items
        config = None
    if not isinstance(config, str | os.PathLike | Mapping | Config | None):
        env = checked_factory(config)
        config = None
    if env is not None:
        items["env.id"] = env if isinstance(env, str) else id_of_factory(checked_factory(env))
    loaded = load_config(config, items)
    with lending(loaded.env.id, env) if callable(env) else contextlib.nullcontext():
        return start_run(loaded, progress)


def resume(
    run_dir: str | Path,
    overrides: Overrides = (),
    progress: bool = True,
    *,
    env: Factory | None = None,
) -> Result:
    """Carry a run on from its checkpoint. Pass `env` again if the run was given a function."""
    folder = RunFolder.existing(run_dir)
    if env is None:
        return resume_run(folder, overrides, progress)
    env_id = load_config(folder.config).env.id
    if not env_id.startswith(LENT) and id_of_factory(checked_factory(env)) != env_id:
        raise InputError(f"this run builds {env_id} by its name, so it takes no other env")
    with lending(env_id, checked_factory(env)):
        return resume_run(folder, overrides, progress)


def checked_factory(env: Any) -> Factory:
    if not callable(env):
        raise InputError(
            "expected a function that builds the environment, since evaluation needs instances "
            f"of its own; got {env!r:.60}. Pass its class, or lambda: gymnasium.make(...)."
        )
    factory: Factory = env
    return factory
