"""Adam (Kingma and Ba 2015), in place on the state of a `torch.optim.Adam`."""

import math
from typing import NamedTuple

import torch
from numpy import float32
from torch import Tensor

from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import Floats

# The moments of a dead unit decay into denormal numbers, which many CPUs handle a hundred times
# slower. Against Adam's ε, a moment this small moves no weight.
NEGLIGIBLE = float32(1e-30)


class Adam(NamedTuple):
    mean: Floats
    square: Floats
    steps: float  # taken before this block
    learning_rate: float
    beta1: float
    beta2: float
    epsilon: float

    def after(self, steps: int) -> "Adam":
        return Adam(self.mean, self.square, self.steps + steps, *self[3:])


def adam_state(optimizer: torch.optim.Optimizer, weights: Tensor) -> dict[str, Tensor]:
    """The optimiser's state, made as its own first step would make it."""
    state: dict[str, Tensor] = optimizer.state[weights]
    if not state:
        state["step"] = torch.zeros((), dtype=torch.float32)
        state["exp_avg"] = torch.zeros_like(weights)
        state["exp_avg_sq"] = torch.zeros_like(weights)
    return state


@kernel
def adam_step(
    adam: Adam, step: int, weights: Floats, gradient: Floats, start: int, stop: int
) -> None:
    """Take this block's `step`-th step on some of the weights.

    m ← β₁ m + (1 − β₁) g,   v ← β₂ v + (1 − β₂) g²
    w ← w − rate · m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + ε)
    """
    t = adam.steps + step
    rate = float32(adam.learning_rate / (1 - adam.beta1**t))
    unbias = float32(1 / math.sqrt(1 - adam.beta2**t))
    beta1, beta2, epsilon = float32(adam.beta1), float32(adam.beta2), float32(adam.epsilon)
    rest1, rest2, zero = float32(1 - adam.beta1), float32(1 - adam.beta2), float32(0)
    for index in range(start, stop):
        g = gradient[index]
        m = beta1 * adam.mean[index] + rest1 * g
        v = beta2 * adam.square[index] + rest2 * g * g
        adam.mean[index] = zero if abs(m) < NEGLIGIBLE else m
        adam.square[index] = zero if v < NEGLIGIBLE else v
        weights[index] -= rate * m / (float32(math.sqrt(v)) * unbias + epsilon)
