"""The categorical head on one panel. It mirrors `heads.py`."""

from ddpg_lightning.agent.backends.fused.activations import exp
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import (
    Floats,
    Rows,
    Vector,
    if_less,
    multiply_add,
    repeat,
)
from ddpg_lightning.agent.heads import SPREAD


@kernel
def softmax(logits: Rows, bins: int) -> None:
    """In place."""
    top, mass = logits[0], repeat(0)
    for j in range(bins):
        top = if_less(top, logits[j], logits[j], top)
    for j in range(bins):
        logits[j] = exp(logits[j] - top)
        mass += logits[j]
    share = 1 / mass
    for j in range(bins):
        logits[j] *= share


@kernel
def mean_place(chances: Rows, bins: int) -> Vector:
    place = repeat(0)
    for j in range(bins):
        place = multiply_add(chances[j], j, place)
    return place


@kernel
def cross_entropy_slopes(
    chances: Rows, bins: int, place: Vector, weight: Vector, out: Rows
) -> None:
    """∂L/∂logit_j = p_j − the share of a Gaussian around the target's place that bin j has."""
    for j in range(bins):
        out[j] = (place - j) * (place - j) * (-0.5 / SPREAD**2)
    softmax(out, bins)
    for j in range(bins):
        out[j] = weight * (chances[j] - out[j])


@kernel
def mean_value(logits: Rows, bins: int, support: Floats) -> Vector:
    """Q = Σ p_j z_j. It leaves p in the logits' place."""
    softmax(logits, bins)
    value = repeat(0)
    for j in range(bins):
        value = multiply_add(logits[j], support[j], value)
    return value


@kernel
def value_slopes(logits: Rows, bins: int, support: Floats, weight: Vector, out: Rows) -> Vector:
    """Gives Q. ∂Q/∂logit_j = p_j (z_j − Q)."""
    value = mean_value(logits, bins, support)
    for j in range(bins):
        out[j] = weight * logits[j] * (support[j] - value)
    return value
