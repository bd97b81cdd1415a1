"""The operations that a policy is made of, in NumPy.

Each works on the last axis, one row at a time, so an observation gets the same action bit for
bit whether it comes alone or in a batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Actor = Callable[[np.ndarray], np.ndarray]


class Operation(NamedTuple):
    kind: str
    arrays: tuple[np.ndarray, ...] = ()
    # For `append`: the input of operation number `source` goes in front of the current value.
    source: int | None = None

    def copy(self) -> "Operation":
        return self._replace(arrays=tuple(np.array(array, order="C") for array in self.arrays))


def affine(x: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(x − centre) · scale, rounded to float32 as the networks' input is in training."""
    return ((x - centre) * scale).astype(np.float32).astype(x.dtype)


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


def numpy_actor(operations: Sequence[Operation]) -> Actor:
    """It sums in float64 and rounds once, as the compiled actor does, so the two agree."""
    precise = [
        each._replace(arrays=tuple(array.astype(np.float64) for array in each.arrays))
        for each in operations
    ]
    return functools.partial(run_and_round, precise)


def run_and_round(operations: Sequence[Operation], x: np.ndarray) -> np.ndarray:
    return run(operations, x).astype(np.float32)


def chain(first: Operation, rest: Sequence[Operation]) -> list[Operation]:
    return [first, *renumbered(rest, 1)]


def unchain(operations: Sequence[Operation]) -> list[Operation]:
    return renumbered(operations[1:], -1)


def renumbered(operations: Sequence[Operation], by: int) -> list[Operation]:
    """Keeps what each `append` refers to, as operations come or go in front."""
    return [op if op.source is None else op._replace(source=op.source + by) for op in operations]
