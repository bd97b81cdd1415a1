"""Transitions, as the agent and the user's own parts get them."""

import itertools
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

    def blocks(self, done: int, block_size: int) -> list["Transitions"]:
        bounds = block_bounds(done, len(self.rewards), block_size)
        if len(bounds) == 1:
            return [self]
        return [Transitions(*(tensor[start:stop] for tensor in self)) for start, stop in bounds]


def block_bounds(done: int, updates: int, block_size: int) -> list[tuple[int, int]]:
    """The next updates, cut wherever the targets are due to move."""
    return list(
        itertools.pairwise(
            [0, *range(block_size - done % block_size, updates, block_size), updates]
        )
    )
