"""The slow import of torch and Lightning, for a process whose job is to train."""

import contextlib
import functools
import gc
import importlib
from collections.abc import Iterator
from typing import Any

from ddpg_lightning.garbage import collection_paused

# Lightning imports torchmetrics, which imports much of these if it finds them, to plot its metrics
# and to score audio. That is a quarter of the wait.
UNUSED_BY_METRICS = ("scipy", "matplotlib")


@functools.cache
def import_training() -> None:
    """Imports torch and Lightning, and keeps their many objects from the garbage collector."""
    with collection_paused():
        with reported_missing(UNUSED_BY_METRICS):
            importlib.import_module("torchmetrics")
        importlib.import_module("ddpg_lightning.training.api")
        gc.freeze()


@contextlib.contextmanager
def reported_missing(packages: tuple[str, ...]) -> Iterator[None]:
    from lightning_utilities.core import imports

    is_found, is_met = imports.package_available, imports.RequirementCache.__bool__
    vars(imports)["package_available"] = lambda name: name not in packages and is_found(name)
    checker: Any = imports.RequirementCache
    checker.__bool__ = lambda self: self.requirement not in packages and is_met(self)
    try:
        yield
    finally:
        vars(imports)["package_available"] = is_found
        checker.__bool__ = is_met
