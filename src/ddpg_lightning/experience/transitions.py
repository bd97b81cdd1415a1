"""Transitions, as the agent and the user's own parts get them."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Transitions(NamedTuple):
    """Tensors whose leading axes are [updates, batch] in a block, and [N] elsewhere.

    While they are being sampled, they are NumPy arrays.
    """

    observations: Any
    next_observations: Any
    actions: Any
    rewards: Any  # summed over the n steps
    discounts: Any  # γ^n, or 0 after a termination
    indices: Any  # of the steps drawn, counted from the first that the run stored

    def flatten(self) -> "Transitions":
        return Transitions(*(tensor.flatten(0, 1) for tensor in self))

    def minibatches(self) -> Iterator["Transitions"]:
        return map(Transitions._make, zip(*self, strict=True))
