"""A part that learns or counts keeps that in checkpoints, through its `state_dict()`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddpg_lightning.errors import InputError

# Marks a NumPy value, which `weights_only` loading would refuse, stored as a tensor.
NUMPY_MARK = "__numpy__"


def state_of(part: Any) -> Any:
    return storable(part.state_dict(), type(part).__name__) if hasattr(part, "state_dict") else None


def storable(state: Any, owner: str = "") -> Any:
    import torch  # a worker imports this module, and must do without

    def converted(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return {NUMPY_MARK: torch.from_numpy(np.array(value))}
        if isinstance(value, Mapping):
            return {name: converted(item) for name, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(converted, value))
        if isinstance(value, torch.Tensor | str | int | float | None):
            return value
        raise InputError(
            f"{owner}.state_dict() holds a {type(value).__name__}, which a "
            "checkpoint cannot. Use tensors, arrays of numbers, plain values, lists and dicts."
        )

    return converted(state)


def restore_state(part: Any, state: Any) -> None:
    if state is not None:
        part.load_state_dict(restored(state))


def restored(value: Any) -> Any:
    if isinstance(value, dict):
        if NUMPY_MARK in value:
            return value[NUMPY_MARK].cpu().numpy().copy()[()]
        return {name: restored(item) for name, item in value.items()}
    return type(value)(map(restored, value)) if isinstance(value, list | tuple) else value
