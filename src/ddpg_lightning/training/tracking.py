"""Gives loggers the config without its secrets, and each run one run at W&B or MLflow."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from pytorch_lightning.loggers import Logger, MLFlowLogger, WandbLogger

from ddpg_lightning.config.checks import KEYS
from ddpg_lightning.config.loading import value_at
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import dump_yaml, parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.withheld import WITHHELD, replaced
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.events import EventFile
from ddpg_lightning.storage.run_folder import RunFolder

# By default W&B uploads the command line and all that is printed, and either may hold arguments.
WANDB_SETTINGS = {"x_disable_meta": True, "console": "off"}
MLFLOW_LONGEST_VALUE = 250  # where Lightning cuts one


def log_config(logger: Logger, config: Config) -> None:
    if isinstance(logger, EventFile):  # which shows the whole config as text
        return
    # Through text, so that the loggers get names alone, and no code that was passed.
    values = parse_yaml(dump_yaml({key: value_at(config, key) for key in KEYS}), "config")
    values = {key: without_secrets(key, value) for key, value in values.items()}
    if isinstance(logger, MLFlowLogger) and (run := logger.run_id):
        # MLflow refuses to change a parameter, so what a resumed run changes becomes a tag.
        for key, stored in logger.experiment.get_run(run).data.params.items():
            if key in values and (text := str(values.pop(key))[:MLFLOW_LONGEST_VALUE]) != stored:
                logger.experiment.set_tag(run, key, text)
    logger.log_hyperparams(values)


def without_secrets(key: str, value: Any) -> Any:
    """Withholds arguments' values, but for the numbers that tune a part of the agent."""
    if key.endswith((".kwargs", ".reset_options", ".randomize")):
        return replaced(value, WITHHELD)
    if key.endswith((".wrappers", "logger")) and value:
        return [each | {"args": replaced(each["args"], WITHHELD)} for each in value]
    if key.endswith(".args"):
        return {name: x if isinstance(x, int | float) else WITHHELD for name, x in value.items()}
    return value


@contextlib.contextmanager
def tracked(loggers: Sequence[Logger], folder: RunFolder) -> Iterator[None]:
    """Opens the services' runs, or reopens those that the folder names."""
    try:
        ids = json.loads(folder.tracking.read_bytes()) if folder.tracking.exists() else {}
        wandb_id, mlflow_ids = ids.get("wandb"), list(ids.get("mlflow", []))
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{folder.tracking} is damaged. Delete it and resume the run.") from None
    with contextlib.ExitStack() as stack:
        for logger in loggers:
            if isinstance(logger, WandbLogger):
                ids["wandb"] = stack.enter_context(wandb_run(logger, wandb_id))
            elif isinstance(logger, MLFlowLogger):
                ids["mlflow"] = mlflow_ids = sorted({*mlflow_ids, mlflow_run(logger, mlflow_ids)})
        if ids:
            write_atomically(folder.tracking, json.dumps(ids).encode())
        yield


@contextlib.contextmanager
def wandb_run(logger: WandbLogger, known: str | None) -> Iterator[str]:
    """Yields the run's id. Lightning never finishes a run, so the next would join it."""
    import wandb

    if wandb.run or logger._experiment:  # the caller's own, which stays open
        yield logger.experiment.id
        return
    given = logger._wandb_init
    settings = given.get("settings") or {}
    if isinstance(settings, dict):
        settings = WANDB_SETTINGS | settings
    logger._wandb_init = given | {"id": given["id"] or known, "settings": settings}
    run, exit_code = logger.experiment, 1
    try:
        yield run.id
        exit_code = 0
    finally:
        logger._wandb_init, logger._experiment = given, None
        run.finish(exit_code)


def mlflow_run(logger: MLFlowLogger, known: Sequence[str]) -> str:
    """Returns the run's id: a known one if the logger's store has it, and else a new one."""
    from mlflow.exceptions import MlflowException

    client = logger._mlflow_client
    for run in [] if logger._run_id else known:
        with contextlib.suppress(MlflowException):  # it is another store's, or was deleted
            client.update_run(run, status="RUNNING")
            logger._run_id = run
    return str(logger.run_id)
