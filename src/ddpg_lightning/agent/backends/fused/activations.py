"""The activations, LayerNorm and tanh on one panel, and their derivatives."""

from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import (
    Floats,
    Rows,
    Vector,
    if_less,
    multiply_add,
    power_of_two,
    repeat,
    sqrt,
    total,
)
from ddpg_lightning.agent.networks import ELU, LAYER_NORM_EPSILON, RELU

# Beyond this, tanh rounds to 1 in float32.
TANH_SATURATES = 10.0
ROUNDS_TO_WHOLE, LN_2 = 1.5 * 2**23, 0.6931471805599453
# Smaller powers of e add nothing to a sum, and their products would turn denormal and slow.
LOWEST_EXPONENT = -30.0


@kernel
def exp(x: Vector) -> Vector:
    """For x ≤ 0: 2ⁿ eʳ, with |r| ≤ ln 2 / 2, where Taylor's series is quick."""
    x = if_less(x, LOWEST_EXPONENT, LOWEST_EXPONENT, x)
    shifted = multiply_add(x, 1 / LN_2, ROUNDS_TO_WHOLE)
    r = multiply_add(shifted - ROUNDS_TO_WHOLE, -LN_2, x)
    series = repeat(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, r, coefficient)
    return series * power_of_two(shifted)


@kernel
def activated(kind: int, z: Vector) -> Vector:
    if kind == ELU:
        return if_less(0, z, z, exp(z) - 1)
    return if_less(z, 0, 0, z) if kind == RELU else z


@kernel
def through_activation(kind: int, y: Vector, delta: Vector) -> Vector:
    """∂L/∂z, from y and ∂L/∂y."""
    if kind == ELU:
        return if_less(0, y, delta, multiply_add(delta, y, delta))
    return if_less(0, y, delta, 0) if kind == RELU else delta


@kernel
def normalise(norm: Floats, z: Rows, y: Rows, count: int, activation: int) -> None:
    """y = f(gain · ẑ + shift), with ẑ = (z − mean z) / σ. Leaves ẑ in z, and 1/σ after it."""
    gain, shift = norm, norm + count
    mean = variance = repeat(0)
    for j in range(count):
        mean += z[j]
    mean /= count
    for j in range(count):
        centred = z[j] - mean
        variance = multiply_add(centred, centred, variance)
    z[count] = scale = 1 / sqrt(variance / count + LAYER_NORM_EPSILON)
    for j in range(count):
        z[j] = normed = (z[j] - mean) * scale
        y[j] = activated(activation, multiply_add(gain[j], normed, shift[j]))


@kernel
def add_norm_gradient(gradient: Floats, normed: Rows, delta: Rows, count: int) -> None:
    """∂L/∂gain += Σ_samples δ ẑ and ∂L/∂shift += Σ_samples δ"""
    for j in range(count):
        gradient[j] += total(delta[j] * normed[j])
        gradient[count + j] += total(delta[j])


@kernel
def norm_backward(gain: Floats, normed: Rows, delta: Rows, count: int) -> None:
    """∂L/∂z = (g − mean g − ẑ mean(g ẑ)) / σ, with g = gain · δ, in place."""
    mean = along = repeat(0)
    for j in range(count):
        g = gain[j] * delta[j]
        mean += g
        along = multiply_add(g, normed[j], along)
    mean, along, scale = mean / -count, along / -count, normed[count]
    for j in range(count):
        delta[j] = multiply_add(normed[j], along, multiply_add(gain[j], delta[j], mean)) * scale


@kernel
def tanh(z: Rows, out: Rows, count: int) -> None:
    """tanh u = u / (1 + u² / (3 + u² / (5 + ...))), Lambert's fraction, which is quick for a small
    u. So take it at u = z / 4, and double twice: tanh 2u = 2 tanh u / (1 + tanh² u).
    """
    for j in range(count):
        u = 0.25 * clip(z[j], TANH_SATURATES)
        fraction = repeat(15)
        for odd in range(13, 0, -2):
            fraction = odd + u * u / fraction
        value = u / fraction
        for _ in range(2):
            value = 2 * value / multiply_add(value, value, 1)
        out[j] = value


@kernel
def clip(x: Vector, bound: float) -> Vector:
    return if_less(x, -bound, -bound, if_less(bound, x, bound, x))
