"""What the kernels are told: where parameters, data and work space lie.

These hold bare addresses. `loop.py` checks the tensors behind them, and keeps them alive.
"""

import itertools
from typing import NamedTuple

import numpy as np

from ddpg_lightning.agent.backends.fused import bf16
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import WIDTH, Doubles, Floats, Integers, Rows
from ddpg_lightning.agent.networks import Layer

FLOAT_BYTES = 4
ROW_BYTES = FLOAT_BYTES * WIDTH
CACHE_LINE_BYTES = 128


class PlacedLayer(NamedTuple):
    """A Layer, with offsets into a member's parameters and into its tape: the rows of a pass."""

    inputs: int
    outputs: int
    is_normed: int
    activation: int
    weights: int  # then the bias
    norm: int  # gain, then shift
    x: int  # the input, then a row of ones
    z: int  # the product; LayerNorm leaves ẑ here, then 1/σ
    y: int  # the output: the next layer's x, and the same rows as z without LayerNorm
    is_bf16: int


LAYER_FIELDS = len(PlacedLayer._fields)


class Shape(NamedTuple):
    """A StackedMLP, less its parameters."""

    layers: Integers
    depth: int
    members: int
    parameters: int  # of one member
    inputs: int
    outputs: int
    output_row: int
    tape_rows: int


class Scratch(NamedTuple):
    """The work space of one share of a job. The next share's lies `stride` rows on."""

    actor_tape: Rows
    critic_tapes: Rows
    encoder_tape: Rows
    input_slopes: Rows
    outputs: Rows  # each critic's, on the targets' scale
    slopes: Rows  # the loss's derivative in each output
    delta: Rows
    next_delta: Rows
    square: Rows
    gradient: Floats
    stride: int


class Samples(NamedTuple):
    """A tensor [updates, batch, features], read where it lies, whatever its strides."""

    start: Floats
    update_step: int
    sample_step: int
    feature_step: int
    features: int


class Panel(NamedTuple):
    """Up to WIDTH consecutive samples of one minibatch."""

    update: int
    first: int
    samples: int


class Side(NamedTuple):
    """Which of a block's updates a job makes.

    The critics never read the actor within a block. So each can make all of its updates alone, and
    leave a copy of its weights at each turn of the actor, which then makes all of its own.
    """

    has_critics: bool
    has_actor: bool
    member: int  # the critic, where it is alone
    copies: Floats  # [the actor's turns, the critics that it climbs, parameters]


WHOLE = Side(True, True, 0, 0)


class Block(NamedTuple):
    observations: Samples
    actions: Samples  # and then any embedding
    targets: Samples  # a feature for each critic
    advice: Samples  # an action and then its weight, or no features
    updates: int
    batch: int
    done: int
    outputs: Floats  # [critics, updates, batch], to be filled
    sums: Doubles  # [shares, SUMS_STRIDE]


# CriticLoss's terms, then the actor's loss. Each share adds to a cache line of its own.
MEAN_ERROR, OWN_ERROR, DISAGREEMENT, HUBER, ACTOR_LOSS = SUMS = range(5)
SUMS_STRIDE = CACHE_LINE_BYTES // 8


@kernel
def layer_at(shape: Shape, depth: int) -> PlacedLayer:
    row = shape.layers + depth * LAYER_FIELDS
    return PlacedLayer(
        row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9]
    )


@kernel
def panels_in(samples: int) -> int:
    return (samples + WIDTH - 1) // WIDTH


@kernel
def scratch_of(first: Scratch, share: int) -> Scratch:
    rows = share * first.stride
    return Scratch(
        first.actor_tape + rows,
        first.critic_tapes + rows,
        first.encoder_tape + rows,
        first.input_slopes + rows,
        first.outputs + rows,
        first.slopes + rows,
        first.delta + rows,
        first.next_delta + rows,
        first.square + rows,
        first.gradient + rows * WIDTH,
        first.stride,
    )


class Plan:
    """The Shape of a network, with the table that it points to."""

    def __init__(self, layers: tuple[Layer, ...], members: int, in_bf16: bool = False) -> None:
        placed, weights, x = [], 0, 0
        for layer in layers:
            norm, z = weights + sum(layer.piece_sizes[:2]), x + layer.inputs + 1
            y = z + layer.outputs + 1 if layer.is_normed else z
            is_bf16 = in_bf16 and bf16.suits(layer.inputs, layer.outputs)
            placed.append(PlacedLayer(*layer, weights, norm, x, z, y, is_bf16))
            weights, x = weights + sum(layer.piece_sizes), y
        self.table = np.array(placed, dtype=np.int64)
        self.widest = int(self.table[:, :2].max())
        self.shape = Shape(
            layers=self.table.ctypes.data,
            depth=len(layers),
            members=members,
            parameters=weights,
            inputs=layers[0].inputs,
            outputs=layers[-1].outputs,
            output_row=x,
            tape_rows=x + layers[-1].outputs,
        )


class Memory:
    """Zeroed rows that start on a cache line."""

    def __init__(self, rows: int) -> None:
        self.array = np.zeros(rows * ROW_BYTES + CACHE_LINE_BYTES, dtype=np.uint8)
        self.address = self.array.ctypes.data + -self.array.ctypes.data % CACHE_LINE_BYTES


class Workspace:
    """The Scratch and sums of each share, for training one actor and its critics."""

    def __init__(
        self, actor: Plan, critics: Plan, shares: int, encoder: Plan | None = None
    ) -> None:
        count = critics.shape.members
        # The weight gradient's products run up to a Vector past the end of these.
        delta_rows = max(plan.widest for plan in (actor, critics, encoder) if plan) + WIDTH
        parameters = max(actor.shape.parameters, count * critics.shape.parameters)
        rows = [
            actor.shape.tape_rows,
            count * critics.shape.tape_rows,
            encoder.shape.tape_rows if encoder else 0,
            delta_rows,
            count,
            max(count, delta_rows),
            delta_rows,
            delta_rows,
            WIDTH,
            parameters // WIDTH + 2,
        ]
        *starts, stride = itertools.accumulate(rows, initial=0)
        self.shares, self.memory = shares, Memory(shares * stride)
        self.scratch = Scratch._make(
            [*(self.memory.address + start * ROW_BYTES for start in starts), stride]
        )
        self.sums = np.zeros((shares, SUMS_STRIDE))
        self.sums_address = self.sums.ctypes.data

    def totals(self) -> list[float]:
        return self.sums[:, : len(SUMS)].sum(axis=0).tolist()
