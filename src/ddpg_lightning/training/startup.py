"""The slow import of torch and Lightning, for a process whose job is to train."""

import functools
import gc
import importlib


@functools.cache
def import_training() -> None:
    """It makes a million lasting objects, which the collector would search again and again."""
    gc.disable()
    try:
        importlib.import_module("ddpg_lightning.training.api")
        gc.freeze()
    finally:
        gc.enable()
