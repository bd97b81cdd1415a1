"""A policy's operations, compiled, for one observation. They mirror `policy/operations.py`.

Both sum in float64 and round once, so they give the same float32 action whatever the order of
their sums, unless it falls within 10⁻⁹ or so of a step's edge.
"""

import math

import numpy as np
from numpy import float32

from ddpg_lightning.agent.backends.fused.compiling import compiled, kernel
from ddpg_lightning.agent.backends.fused.simd import Doubles, Floats, Integers
from ddpg_lightning.policy.operations import Operation

KINDS = ("linear", "layer_norm", "relu", "hardswish", "tanh", "append")
LINEAR, LAYER_NORM, RELU, HARDSWISH, TANH, APPEND = range(len(KINDS))
ROW = 5  # kind, inputs, outputs, where its arrays start, where the input of `source` starts


class CompiledActor:
    """It has its own copy of the weights. The first operation is the scaling."""

    def __init__(self, operations: list[Operation]) -> None:
        (_, (centre, scale), _), *rest = operations
        rows, starts, sizes, weights = [], [0, 0], [len(centre)] * 2, 0
        for kind, arrays, source in rest:
            inputs = sizes[-1]
            outputs = (
                len(arrays[1]) if kind == "linear" else inputs + (sizes[source] if source else 0)
            )
            rows.append([KINDS.index(kind), inputs, outputs, weights, starts[source or 0]])
            starts.append(starts[-1] + inputs)
            sizes.append(outputs)
            weights += sum(array.size for array in arrays)
        flat = [array.ravel() for operation in rest for array in operation.arrays]
        self.values, self.action = np.empty(sum(sizes[1:])), np.empty(sizes[-1], np.float32)
        self.inputs = self.values[: len(centre)]
        self.kept = (
            np.array(rows, np.int64),
            np.concatenate([centre, scale], dtype=np.float64),
            np.concatenate(flat, dtype=np.float32),
            self.values,
            self.action,
        )
        self.arguments = len(rows), *(array.ctypes.data for array in self.kept)
        self.act = compiled(act)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        self.inputs[:] = observation
        self.act(*self.arguments)
        return self.action.copy()


def act(
    count: int, table: Integers, scaling: Doubles, weights: Floats, values: Doubles, action: Floats
) -> None:
    """Each operation writes its output just after its input, in `values`."""
    x, outputs = values, table[1]
    for i in range(outputs):
        x[i] = float32((x[i] - scaling[i]) * scaling[outputs + i])
    for index in range(count):
        row = table + index * ROW
        kind, inputs, outputs = row[0], row[1], row[2]
        y = x + inputs
        if kind == LINEAR:
            linear(x, inputs, weights + row[3], y, outputs)
        elif kind == LAYER_NORM:
            layer_norm(x, weights + row[3], y, outputs)
        elif kind == APPEND:
            earlier = outputs - inputs
            for j in range(outputs):
                y[j] = values[row[4] + j] if j < earlier else x[j - earlier]
        else:
            for j in range(outputs):
                y[j] = activated(kind, x[j])
        x = y
    for j in range(outputs):
        action[j] = x[j]


@kernel
def linear(x: Doubles, inputs: int, weights: Floats, y: Doubles, outputs: int) -> None:
    for j in range(outputs):
        y[j] = weights[inputs * outputs + j]
    for i in range(inputs):
        value, row = x[i], weights + i * outputs
        if value != 0:  # as half are after a ReLU
            for j in range(outputs):
                y[j] += value * row[j]


@kernel
def layer_norm(x: Doubles, weights: Floats, y: Doubles, count: int) -> None:
    mean = squares = 0.0
    for j in range(count):
        mean += x[j]
    mean /= count
    for j in range(count):
        squares += (x[j] - mean) * (x[j] - mean)
    scale = 1 / math.sqrt(squares / count + weights[2 * count])
    for j in range(count):
        y[j] = (x[j] - mean) * scale * weights[j] + weights[count + j]


@kernel
def activated(kind: int, x: float) -> float:
    if kind == RELU:
        return 0.0 if x < 0 else x
    if kind == HARDSWISH:
        return x * min(max(x + 3, 0.0), 6.0) / 6
    return math.tanh(x)
