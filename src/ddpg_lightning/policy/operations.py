"""The operations that a policy is made of, in NumPy.

Each works on the last axis, one row at a time, so an observation gets the same action bit for
bit whether it comes alone or in a batch.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Actor = Callable[[np.ndarray], np.ndarray]


class Operation(NamedTuple):
    kind: str
    arrays: tuple[np.ndarray, ...] = ()
    # For the kinds in `JOINS`: the earlier value is the input of operation number `source`.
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


def convolution(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, patches: np.ndarray
) -> np.ndarray:
    """`linear` of each patch of x, one after another. `patches` is [patch, input]: places in x."""
    y = linear(x.take(patches.astype(int), axis=-1), weight, bias)
    return y.reshape(*x.shape[:-1], len(patches) * len(bias))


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


def rms_norm(x: np.ndarray, gain: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
    """x / √(mean of x² + ε) · gain."""
    y: np.ndarray = (x.T / np.sqrt(np.vecdot(x, x) / len(gain) + epsilon[0])).T * gain
    return y


def sigmoid(x: np.ndarray) -> np.ndarray:
    y: np.ndarray = np.exp(-softplus(-x))  # which cannot overflow
    return y


def softplus(x: np.ndarray) -> np.ndarray:
    y: np.ndarray = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return y


erf = np.vectorize(math.erf, [float])
# In GELU's tanh form, Φ(x) ≈ sigmoid(x (a + b x²)).
GELU_A = 2 * math.sqrt(2 / math.pi)
GELU_B = 0.044715 * GELU_A


FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "affine": affine,
    "linear": linear,
    "convolution": convolution,
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "scale": lambda x, gain, shift: x * gain + shift,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x < 0, slope * x, x),
    "elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(np.minimum(x, 0)), x),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * sigmoid(x * (GELU_A + GELU_B * x * x)),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "softplus": lambda x, beta: softplus(beta * x) / beta,
    "sigmoid": sigmoid,
    "hardswish": lambda x: x * np.minimum(np.maximum(x + 3, 0), 6) / 6,
    "tanh": np.tanh,
}
# Of an earlier value and the current one.
JOINS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "append": lambda earlier, x: np.concatenate([earlier, x], axis=-1),
    "add": np.add,
    "multiply": np.multiply,
    "recall": lambda earlier, x: earlier,
}


def run(operations: Sequence[Operation], x: np.ndarray) -> np.ndarray:
    inputs = []
    for kind, arrays, source in operations:
        inputs.append(x)
        x = FUNCTIONS[kind](x, *arrays) if source is None else JOINS[kind](inputs[source], x)
    return x


def widths(operations: Sequence[Operation], input_size: int) -> list[int]:
    """The size of each operation's input, and then of the last one's output."""
    sizes = [input_size]
    for kind, arrays, source in operations:
        if source is not None:
            sizes.append(sizes[source] + (sizes[-1] if kind == "append" else 0))
        elif kind == "convolution":
            sizes.append(len(arrays[1]) * len(arrays[2]))
        else:
            sizes.append(len(arrays[1]) if kind == "linear" else sizes[-1])
    return sizes


def numpy_actor(operations: Sequence[Operation]) -> Actor:
    """Returns an actor that sums in float64 and rounds once, to agree with the compiled one."""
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
    """Keeps what each `source` refers to, as operations come or go in front."""
    return [op if op.source is None else op._replace(source=op.source + by) for op in operations]
