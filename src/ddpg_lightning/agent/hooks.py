"""How our callbacks reach one another, so that they work in any order."""

from typing import Any, TypeVar

import pytorch_lightning as pl

Kind = TypeVar("Kind")


def find(trainer: Any, kind: type[Kind]) -> Kind | None:
    return next((each for each in trainer.callbacks if isinstance(each, kind)), None)


def announce(trainer: Any, hook: str, *arguments: Any) -> None:
    """Call a hook of our own, as Lightning calls its hooks, on each callback that has it."""
    for callback in trainer.callbacks:
        if method := getattr(callback, hook, None):
            method(trainer, trainer.lightning_module, *arguments)


def log_curves(trainer: pl.Trainer, curves: dict[str, float]) -> None:
    """Sends the curves to each logger. The agent puts them against environment steps."""
    for logger in trainer.loggers:
        logger.log_metrics(curves)
