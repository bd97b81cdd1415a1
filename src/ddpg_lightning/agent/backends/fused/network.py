"""One network's forward and backward pass, on one panel."""

from typing import Any

from ddpg_lightning.agent.backends.fused import bf16, products
from ddpg_lightning.agent.backends.fused.activations import (
    activated,
    add_norm_gradient,
    norm_backward,
    normalise,
    through_activation,
)
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.layout import (
    Panel,
    PlacedLayer,
    Samples,
    Scratch,
    Shape,
    layer_at,
)
from ddpg_lightning.agent.backends.fused.products import transpose
from ddpg_lightning.agent.backends.fused.simd import LANES, WIDTH, Floats, Rows, as_floats, repeat

# Elsewhere no layer is in bf16, and its kernels would not compile.
in_bf16: Any = bf16 if bf16.IS_QUICKER else products


@kernel
def load_panel(source: Samples, panel: Panel, rows: Rows) -> None:
    """Copy a panel's samples, a feature to a row. Lanes with no sample hold zero."""
    start = source.start + (panel.update * source.update_step + panel.first * source.sample_step)
    if panel.samples == WIDTH and source.features >= LANES and source.feature_step == 1:
        transpose(start, source.sample_step, WIDTH, source.features, as_floats(rows), WIDTH)
        return
    for feature in range(source.features):
        rows[feature] = repeat(0)
        lanes, column = as_floats(rows + feature), start + feature * source.feature_step
        for sample in range(panel.samples):
            lanes[sample] = column[sample * source.sample_step]


@kernel
def store_panel(panel: Rows, samples: int, features: int, destination: Floats) -> None:
    """A panel → [samples, features]."""
    if min(samples, features) >= LANES:
        transpose(as_floats(panel), WIDTH, features, samples, destination, features)
        return
    for feature in range(features):
        for sample in range(samples):
            destination[sample * features + feature] = as_floats(panel)[feature * WIDTH + sample]


@kernel
def copy_rows(source: Rows, count: int, destination: Rows) -> None:
    for row in range(count):
        destination[row] = source[row]


@kernel
def forward(shape: Shape, weights: Floats, tape: Rows) -> Rows:
    """Run one member on the input at the start of its tape, and return the output's rows."""
    for depth in range(shape.depth):
        layer = layer_at(shape, depth)
        x, z = tape + layer.x, tape + layer.z
        x[layer.inputs] = repeat(1)
        if layer.is_bf16:
            in_bf16.linear(weights + layer.weights, layer.inputs, layer.outputs, x, z)
        else:
            products.linear(weights + layer.weights, layer.inputs, layer.outputs, x, z)
        if layer.is_normed:
            normalise(weights + layer.norm, z, tape + layer.y, layer.outputs, layer.activation)
        elif layer.activation:
            for j in range(layer.outputs):
                z[j] = activated(layer.activation, z[j])
    return tape + shape.output_row


@kernel
def backward(
    shape: Shape, weights: Floats, tape: Rows, scratch: Scratch, gradient: Floats, learn: bool
) -> Rows:
    """Carry ∂L/∂output, from `scratch.delta`, back to the first layer, and return ∂L/∂z there.

    With `learn`, add the parameters' gradient to `gradient` on the way.
    """
    delta, next_delta = scratch.delta, scratch.next_delta
    for depth in range(shape.depth - 1, -1, -1):
        layer = layer_at(shape, depth)
        inputs, outputs = layer.inputs, layer.outputs
        if layer.activation:
            for j in range(outputs):
                delta[j] = through_activation(layer.activation, tape[layer.y + j], delta[j])
        if layer.is_normed:
            if learn:
                add_norm_gradient(gradient + layer.norm, tape + layer.z, delta, outputs)
            norm_backward(weights + layer.norm, tape + layer.z, delta, outputs)
        if learn:
            place, x = gradient + layer.weights, tape + layer.x
            if layer.is_bf16:
                in_bf16.add_weight_gradient(place, inputs, outputs, x, delta, scratch.square)
            else:
                products.add_weight_gradient(place, inputs, outputs, x, delta, scratch.square)
        if depth > 0:
            input_gradient(layer, weights + layer.weights, inputs, delta, next_delta)
            delta, next_delta = next_delta, delta
    return delta


@kernel
def input_slopes(
    shape: Shape, weights: Floats, delta: Rows, first: int, count: int, scratch: Scratch
) -> Rows:
    """∂L/∂x for `count` of the inputs, from what `backward` gave."""
    layer = layer_at(shape, 0)
    input_gradient(layer, weights + first * layer.outputs, count, delta, scratch.input_slopes)
    return scratch.input_slopes


@kernel
def input_gradient(layer: PlacedLayer, weights: Floats, count: int, dz: Rows, dx: Rows) -> None:
    if layer.is_bf16:
        in_bf16.input_gradient(weights, count, layer.outputs, dz, dx)
    else:
        products.input_gradient(weights, count, layer.outputs, dz, dx)
