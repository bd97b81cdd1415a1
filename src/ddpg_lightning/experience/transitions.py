"""What the agent learns from: transitions, and the block that carries all that a loss reads."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from ddpg_lightning.experience.recipe import Hyperparameters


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
    # These are None in a run that does not use them.
    costs: Any = None  # [..., bounds], scaled and summed as the rewards are
    imitation_targets: Any = None  # [..., action]
    imitation_weights: Any = None  # 0 for a row with no target
    # [..., action]: the part of [−1, 1] that a guard allows.
    lowest_actions: Any = None
    highest_actions: Any = None
    # [..., action]: 1 for each option that an action mask allows, and else 0.
    masks: Any = None
    next_masks: Any = None
    # [..., pixels], as bytes. The observations then hold only the numbers.
    images: Any = None
    next_images: Any = None

    def map(self, function: Callable[[Any], Any]) -> "Transitions":
        """The function's result for each column that is present."""
        return Transitions._make(None if each is None else function(each) for each in self)

    def columns(self, prefix: str = "") -> dict[str, Any]:
        """Those that are present, by name."""
        return {prefix + name: each for name, each in self._asdict().items() if each is not None}

    def rows(self, index: Any) -> "Transitions":
        return self.map(lambda column: column[index])

    def flatten(self) -> "Transitions":
        return self.map(lambda column: column.flatten(0, 1))


class Block(NamedTuple):
    """One Lightning batch: a minibatch for each of U updates, and the values that hold for all.

    The target networks move after it, and between the parts of short blocks that come joined.
    """

    transitions: Transitions
    first_update: int  # the updates made before it
    hyperparameters: Hyperparameters
    return_range: tuple[float, float]  # of the scaled, discounted returns so far
    # For the cost critics. It is `transitions` itself, unless the costs of those are not all known.
    with_costs: Transitions | None = None
    multipliers: tuple[float, ...] = ()  # Lagrange's, one for each bound
    single_steps: Transitions | None = None  # for the encoder and the dynamics model
    cloning_weight: float = 0.0  # of the behaviour-cloning loss, for a ∂Q/∂a of size 1
    # With prioritised replay, call it with each transition's absolute TD error, [U, batch].
    update_priorities: Callable[[Any], None] | None = None

    @property
    def updates(self) -> int:
        return len(self.transitions.rewards)

    def split(self, block_size: int) -> list["Block"]:
        """Cuts the block wherever the target networks move."""
        bounds = block_bounds(self.first_update, self.updates, block_size)
        return [self] if len(bounds) == 1 else [self.part(*each) for each in bounds]

    def part(self, start: int, stop: int) -> "Block":
        first, transitions = self.first_update, self.transitions.rows(slice(start, stop))
        with_costs, single_steps = self.with_costs, self.single_steps
        if with_costs is self.transitions:
            with_costs = transitions
        elif with_costs:
            with_costs = with_costs.rows(slice(start, stop))
        if single_steps:
            single_steps = single_steps.rows(slice(start, stop))
        return self._replace(
            transitions=transitions,
            first_update=first + start,
            with_costs=with_costs,
            single_steps=single_steps,
        )


def block_bounds(done: int, updates: int, block_size: int) -> list[tuple[int, int]]:
    """The start and stop of each part of the next updates, cut where the target networks move."""
    cuts = range(block_size - done % block_size, updates, block_size)
    return list(itertools.pairwise([0, *cuts, updates]))
