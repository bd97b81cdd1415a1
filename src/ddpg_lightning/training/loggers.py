"""Builds the Lightning loggers that the `logger` key names."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, MLFlowLogger, WandbLogger

from ddpg_lightning.config.plugins import check_arguments, find_callable
from ddpg_lightning.errors import InputError, UserCodeError, require_extra
from ddpg_lightning.text import did_you_mean, nearest

BUILT_IN = {"csv": CSVLogger, "mlflow": MLFlowLogger, "wandb": WandbLogger}


def find_logger(entry: dict[str, Any]) -> Callable[[Path], Logger]:
    """Checks a logger's entry, and returns a function that builds it for a run folder."""
    name, arguments = entry["name"], entry["args"]
    if ":" not in name and name not in BUILT_IN:
        hint = did_you_mean(nearest(name, BUILT_IN))
        raise InputError(
            f"logger must be {', '.join(BUILT_IN)} or module:Name; got '{name}'.{hint}"
        )
    if name in ("mlflow", "wandb"):
        require_extra(name, name, f"logger={name}")
    factory = BUILT_IN.get(name) or find_callable(name, "logger")
    check_arguments(factory, (), defaults(name, Path()) | arguments, "logger.args")
    return functools.partial(build_logger, factory, name, arguments)


def defaults(name: str, folder: Path) -> dict[str, Any]:
    by_name: dict[str, dict[str, Any]] = {
        "csv": {"save_dir": folder, "name": "metrics"},
        "mlflow": {
            "experiment_name": "ddpg-lightning",
            "run_name": folder.name,
            # As MLflow's own default. It refuses Lightning's, a plain folder.
            "tracking_uri": os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db"),
        },
        "wandb": {"project": "ddpg-lightning", "name": folder.name, "save_dir": folder},
    }
    return by_name.get(name, {})


def build_logger(factory: Any, name: str, arguments: dict[str, Any], folder: Path) -> Logger:
    try:
        logger = factory(**defaults(name, folder) | arguments)
    except Exception as error:
        raise UserCodeError(f"logger: building {name} raised {error!r}") from error
    if not isinstance(logger, Logger):
        raise InputError(f"logger: {name} must be a pytorch_lightning Logger")
    return logger
