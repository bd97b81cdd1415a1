"""The shared network's forward and backward passes, on one panel."""

import math
from typing import NamedTuple

from ddpg_lightning.agent.backends.fused import products
from ddpg_lightning.agent.backends.fused.activations import (
    activated,
    clip,
    tanh,
    through_activation,
)
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.network import copy_rows
from ddpg_lightning.agent.backends.fused.simd import Floats, Rows, Vector, if_less, repeat, total
from ddpg_lightning.agent.networks import RELU


class Linear(NamedTuple):
    start: int  # among the parameters
    inputs: int
    outputs: int


class Pair(NamedTuple):
    first: Linear
    second: Linear


class Network(NamedTuple):
    weights: Floats
    gradient: Floats
    learns: bool
    width: int
    encode_observation: Pair
    encode_action: Pair
    trunk: Pair
    action_head: Pair
    value_head: Pair


class Tape(NamedTuple):
    """The rows of one network's latest pass."""

    observations: Rows
    observation_hidden: Rows
    encoded: Rows
    actions: Rows
    action_hidden: Rows
    features: Rows
    trunk_z: Rows
    head_z: Rows
    head_hidden: Rows
    chosen: Rows


class Slopes(NamedTuple):
    """The loss's derivatives in those rows, and in the outputs and inputs of the layer at hand."""

    encoded: Rows
    features: Rows
    dz: Rows
    dx: Rows
    square: Rows


@kernel
def hardswish(z: Vector) -> Vector:
    return z * (clip(z, 3.0) + 3) * (1 / 6)


@kernel
def hardswish_slope(z: Vector) -> Vector:
    return if_less(-3, z, if_less(z, 3, z * (1 / 3) + 0.5, 1), 0)


@kernel
def apply(network: Network, layer: Linear, x: Rows, z: Rows) -> None:
    x[layer.inputs] = repeat(1)
    products.linear(network.weights + layer.start, layer.inputs, layer.outputs, x, z)


@kernel
def apply_backward(
    network: Network, layer: Linear, x: Rows, dz: Rows, dx: Rows, square: Rows
) -> None:
    start, inputs, outputs = layer
    if network.learns:
        x[inputs] = repeat(1)
        products.add_weight_gradient(network.gradient + start, inputs, outputs, x, dz, square)
    products.input_gradient(network.weights + start, inputs, outputs, dz, dx)


@kernel
def encode(network: Network, encoder: Pair, x: Rows, hidden: Rows, out: Rows) -> None:
    apply(network, encoder.first, x, hidden)
    for j in range(network.width):
        hidden[j] = activated(RELU, hidden[j])
    apply(network, encoder.second, hidden, out)


@kernel
def encode_backward(network: Network, encoder: Pair, x: Rows, hidden: Rows, slopes: Slopes) -> None:
    """From `slopes.features` to `slopes.dx`."""
    apply_backward(network, encoder.second, hidden, slopes.features, slopes.dz, slopes.square)
    for j in range(network.width):
        slopes.dz[j] = through_activation(RELU, hidden[j], slopes.dz[j])
    apply_backward(network, encoder.first, x, slopes.dz, slopes.dx, slopes.square)


@kernel
def observe(network: Network, tape: Tape) -> None:
    encoder = network.encode_observation
    encode(network, encoder, tape.observations, tape.observation_hidden, tape.encoded)


@kernel
def observe_backward(network: Network, tape: Tape, slopes: Slopes) -> None:
    encoder = network.encode_observation
    encode_backward(network, encoder, tape.observations, tape.observation_hidden, slopes)


@kernel
def trunk(network: Network, head: Pair, tape: Tape) -> None:
    """From the first features, through the trunk and a head's first layer."""
    for layer in network.trunk:
        size = layer.inputs
        apply(network, layer, tape.features, tape.trunk_z + size)
        for j in range(size, 2 * size):
            tape.features[j] = hardswish(tape.trunk_z[j])
    apply(network, head.first, tape.features, tape.head_z)
    for j in range(network.width):
        tape.head_hidden[j] = hardswish(tape.head_z[j])


@kernel
def trunk_backward(network: Network, head: Pair, tape: Tape, slopes: Slopes) -> None:
    """From `slopes.dx` to `slopes.features`."""
    for j in range(network.width):
        slopes.dz[j] = slopes.dx[j] * hardswish_slope(tape.head_z[j])
    apply_backward(network, head.first, tape.features, slopes.dz, slopes.features, slopes.square)
    for layer in network.trunk.second, network.trunk.first:
        size = layer.inputs
        for j in range(size):
            slopes.dz[j] = slopes.features[size + j] * hardswish_slope(tape.trunk_z[size + j])
        apply_backward(network, layer, tape.features, slopes.dz, slopes.dx, slopes.square)
        for j in range(size):
            slopes.features[j] += slopes.dx[j]


@kernel
def choose(network: Network, tape: Tape) -> None:
    """μ of what was last observed, in `tape.chosen`."""
    head = network.action_head
    copy_rows(tape.encoded, network.width, tape.features)
    trunk(network, head, tape)
    apply(network, head.second, tape.head_hidden, tape.chosen)
    tanh(tape.chosen, tape.chosen, head.second.outputs)


@kernel
def choose_backward(network: Network, tape: Tape, slopes: Slopes) -> None:
    """From ∂L/∂μ, in `slopes.dx`, to `slopes.features`."""
    head = network.action_head
    for j in range(head.second.outputs):
        slopes.dz[j] = slopes.dx[j] * (1 - tape.chosen[j] * tape.chosen[j])
    apply_backward(network, head.second, tape.head_hidden, slopes.dz, slopes.dx, slopes.square)
    trunk_backward(network, head, tape, slopes)


@kernel
def projection(row: Floats, count: int, x: Rows) -> tuple[Vector, float]:
    """w·x / |w|, and 1 / |w|"""
    product, squares = repeat(0), 0.0
    for j in range(count):
        product += row[j] * x[j]
        squares += row[j] * row[j]
    scale = 1 / max(math.sqrt(squares), 1e-12)  # as torch's `normalize`
    return product * scale, scale


@kernel
def value(network: Network, tape: Tape) -> Vector:
    """Q of what was last observed, and `tape.actions`."""
    width, row = network.width, network.weights + network.value_head.second.start
    encode(network, network.encode_action, tape.actions, tape.action_hidden, tape.features)
    for j in range(width):
        tape.features[j] += tape.encoded[j]
    trunk(network, network.value_head, tape)
    return projection(row, width, tape.head_hidden)[0] + row[width]


@kernel
def value_backward(network: Network, tape: Tape, slope: Vector, slopes: Slopes) -> None:
    """From ∂L/∂Q to `slopes.features`, and to ∂L/∂a in `slopes.dx`.

    With ŵ = w / |w|, the last layer has ∂Q/∂x = ŵ and ∂Q/∂w = (x − (ŵ·x) ŵ) / |w|.
    """
    width, start = network.width, network.value_head.second.start
    along, scale = projection(network.weights + start, width, tape.head_hidden)
    for j in range(width):
        unit = network.weights[start + j] * scale
        slopes.dx[j] = slope * unit
        if network.learns:
            across = tape.head_hidden[j] - along * unit
            network.gradient[start + j] += scale * total(slope * across)
    if network.learns:
        network.gradient[start + width] += total(slope)
    trunk_backward(network, network.value_head, tape, slopes)
    encode_backward(network, network.encode_action, tape.actions, tape.action_hidden, slopes)
