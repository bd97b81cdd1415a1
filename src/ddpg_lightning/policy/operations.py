"""The operations that a policy is made of, in NumPy.

Each works on the last axis, one row at a time, so an observation gets the same action bit for
bit whether it comes alone or in a batch.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Operation(NamedTuple):
    kind: str
    arrays: tuple[np.ndarray, ...] = ()
    # For `append`: the input of operation number `source` goes in front of the current value.
    source: int | None = None

    def copy(self) -> "Operation":
        return self._replace(arrays=tuple(np.array(array, order="C") for array in self.arrays))


def affine(x: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(x − centre) · scale, in the arrays' precision, then float32."""
    return ((x - centre) * scale).astype(np.float32)


def linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """x W + b, with W of shape [inputs, outputs]."""
    y: np.ndarray = np.vecmat(x, weight)
    y += bias
    return y


def layer_norm(
    x: np.ndarray, gain: np.ndarray, shift: np.ndarray, epsilon: np.ndarray
) -> np.ndarray:
    """(x − mean) / √(variance + ε) · gain + shift."""
    columns = x.T  # so that a lone observation's statistics are scalars, which are quicker
    width = len(gain)
    y = (columns - np.add.reduce(x, axis=-1) / width).T
    y = (y.T / np.sqrt(np.vecdot(y, y) / width + epsilon[0])).T
    y *= gain
    y += shift
    return y


def relu(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0)


def hardswish(x: np.ndarray) -> np.ndarray:
    return x * np.minimum(np.maximum(x + 3, 0), 6) / 6


FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "affine": affine,
    "linear": linear,
    "layer_norm": layer_norm,
    "relu": relu,
    "hardswish": hardswish,
    "tanh": np.tanh,
}


def run(operations: Sequence[Operation], x: np.ndarray) -> np.ndarray:
    inputs = []
    for kind, arrays, source in operations:
        inputs.append(x)
        if source is None:
            x = FUNCTIONS[kind](x, *arrays)
        else:
            x = np.concatenate([inputs[source], x], axis=-1)
    return x


def chain(first: Operation, rest: Sequence[Operation]) -> list[Operation]:
    """Put one operation in front of the others, keeping what each `append` refers to."""
    return [
        first,
        *(each if each.source is None else each._replace(source=each.source + 1) for each in rest),
    ]
