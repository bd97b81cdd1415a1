"""A policy's operations, compiled, for one observation. They mirror `policy/operations.py`.

Both sum in float64 and round once, so they give the same float32 action whatever the order of
their sums, unless it falls within 10⁻⁹ or so of a step's edge.
"""

import ctypes
import itertools
import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import float32

from ddpg_lightning.engine.kernels.compiling import compiled, inlined, kernel
from ddpg_lightning.engine.kernels.simd import Doubles, Floats, Integers
from ddpg_lightning.policy.operations import GELU_A, GELU_B, Actor, Operation, numpy_actor, widths

KINDS = (
    *("linear", "layer_norm", "rms_norm", "scale", "append", "add", "multiply", "recall"),
    *("relu", "leaky_relu", "elu", "silu", "gelu", "gelu_tanh", "mish", "softplus", "sigmoid"),
    *("hardswish", "tanh", "convolution"),
)
LINEAR, LAYER_NORM, RMS_NORM, SCALE, APPEND, ADD, MULTIPLY, RECALL = range(8)
RELU, LEAKY_RELU, ELU, SILU, GELU, GELU_TANH, MISH, SOFTPLUS, SIGMOID, HARDSWISH = range(8, 18)
CONVOLUTION = KINDS.index("convolution")
# Kind, inputs, outputs, where its arrays start, where the input of `source` starts, and a
# convolution's inputs and outputs for each patch.
ROW = 7


class PackedActor(NamedTuple):
    table: np.ndarray  # a ROW for each operation after the scaling
    value_count: int  # the centre, the scale, and then the output of each operation
    action_size: int


# By each operation's kind, source and arrays' sizes. An actor is built anew after every update.
layouts: dict[tuple, PackedActor] = {}


def quickest_actor(operations: list[Operation]) -> Actor:
    """Returns the fastest actor for one observation at a time."""
    return numpy_actor(operations) if numba.config.DISABLE_JIT else CompiledActor(operations)


class CompiledActor:
    """A Numba actor with its own copy of the weights. The first operation is the scaling."""

    def __init__(self, operations: list[Operation]) -> None:
        centre, scale, *flat = arrays = [a.ravel() for each in operations for a in each.arrays]
        form = (*[(each.kind, each.source) for each in operations], *map(len, arrays))
        if form not in layouts:
            layouts[form] = layout_of(operations)
        (table, value_count, action_size), size = layouts[form], len(centre)
        values, self.action = np.empty(value_count), np.empty(action_size, np.float32)
        values[:size], values[size : 2 * size] = centre, scale
        self.inputs = values[2 * size : 3 * size]
        self.kept = table, np.concatenate(flat, dtype=np.float32), values, self.action
        self.arguments = len(table), *map(address_of, self.kept)
        self.act = compiled(act)

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        self.inputs[...] = observation
        self.act(*self.arguments)
        return self.action.copy()


def layout_of(operations: list[Operation]) -> PackedActor:
    sizes = widths(operations, len(operations[0].arrays[0]))
    starts = [*itertools.accumulate(sizes, initial=sizes[0])]  # of each operation's input
    rows, offset = [], 0
    for index, (kind, arrays, source) in enumerate(operations[1:], 1):
        rows.append([KINDS.index(kind), *sizes[index : index + 2], offset, starts[source or 0]])
        rows[-1] += arrays[0].shape if kind == "convolution" else (0, 0)
        offset += sum(array.size for array in arrays)
    return PackedActor(np.array(rows, np.int64), starts[-1], sizes[-1])


def address_of(array: Any) -> int:
    """`array.ctypes.data`, in a fraction of the time."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


def act(count: int, table: Integers, weights: Floats, values: Doubles, action: Floats) -> None:
    """Each operation writes its output just after its input, in `values`."""
    outputs = table[1]
    x = values + 2 * outputs
    for i in range(outputs):
        x[i] = float32((x[i] - values[i]) * values[outputs + i])
    for index in range(count):
        row = table + index * ROW
        kind, inputs, outputs = row[0], row[1], row[2]
        arrays, earlier, y = weights + row[3], values + row[4], x + inputs
        if kind == LINEAR:
            linear(x, inputs, arrays, y, outputs)
        elif kind == CONVOLUTION:
            convolution(x, row[5], arrays, y, row[6], outputs // row[6])
        elif kind == LAYER_NORM:
            layer_norm(x, arrays, y, outputs)
        elif kind == RMS_NORM:
            rms_norm(x, arrays, y, outputs)
        elif kind == RELU:  # in a loop of its own, which is vectorised
            for j in range(outputs):
                y[j] = 0.0 if x[j] < 0 else x[j]
        elif kind == SCALE:
            for j in range(outputs):
                y[j] = x[j] * arrays[j] + arrays[outputs + j]
        elif kind <= RECALL:
            for j in range(outputs):
                y[j] = joined(kind, earlier, x, j, outputs - inputs)
        else:
            for j in range(outputs):
                y[j] = activated(kind, x[j], arrays)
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
def convolution(
    x: Doubles, inputs: int, weights: Floats, y: Doubles, outputs: int, patches: int
) -> None:
    for patch in range(patches):
        out, places = y + patch * outputs, weights + ((inputs + 1) * outputs + patch * inputs)
        for j in range(outputs):
            out[j] = weights[inputs * outputs + j]
        for i in range(inputs):
            value, row = x[int(places[i])], weights + i * outputs
            for j in range(outputs):
                out[j] += value * row[j]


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
def rms_norm(x: Doubles, weights: Floats, y: Doubles, count: int) -> None:
    squares = 0.0
    for j in range(count):
        squares += x[j] * x[j]
    scale = 1 / math.sqrt(squares / count + weights[count])
    for j in range(count):
        y[j] = x[j] * scale * weights[j]


@inlined
def joined(kind: int, earlier: Doubles, x: Doubles, j: int, growth: int) -> float:
    if kind == ADD:
        y: float = earlier[j] + x[j]
    elif kind == MULTIPLY:
        y = earlier[j] * x[j]
    else:
        y = earlier[j] if kind == RECALL or j < growth else x[j - growth]
    return y


@inlined
def activated(kind: int, x: float, arrays: Floats) -> float:
    if kind == LEAKY_RELU:
        return arrays[0] * x if x < 0 else x
    if kind == ELU:
        return arrays[0] * math.expm1(x) if x < 0 else x
    if kind == SILU:
        return x * sigmoid(x)
    if kind == GELU:
        return x * (1 + math.erf(x / math.sqrt(2))) / 2
    if kind == GELU_TANH:
        return x * sigmoid(x * (GELU_A + GELU_B * x * x))
    if kind == MISH:
        return x * math.tanh(softplus(x))
    if kind == SOFTPLUS:
        y: float = softplus(arrays[0] * x) / arrays[0]
        return y
    if kind == SIGMOID:
        return sigmoid(x)
    if kind == HARDSWISH:
        return x * min(max(x + 3, 0.0), 6.0) / 6
    return math.tanh(x)


@inlined
def sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@inlined
def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
