"""Action masks: which options of a Discrete or MultiDiscrete action may be played.

A mask is part of the flat observation, so the replay, the workers and the exports carry it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.actions import ActionAdapter, ChoiceActions, flat_numbers
from ddpg_lightning.envs.spaces.observations import MASK, ObservationAdapter, is_choice

WITHOUT_MASKS = "env.action_masks=false ignores the mask."
# A masked option's number is −1, so the others must lie above that.
LEAST_ALLOWED = np.nextafter(np.float32(-1), np.float32(0))


@dataclasses.dataclass
class ActionMask:
    """Reads the mask in a flat observation, an actor's input, or a batch of either."""

    actions: ChoiceActions
    from_end: int  # where it starts, since an actor's input ends with the latest observation

    @classmethod
    def of(cls, observations: ObservationAdapter, actions: ActionAdapter) -> "ActionMask | None":
        """None unless the observation has a part of that name, with a flag for each option."""
        sizes = [spaces.flatdim(leaf) for _, leaf in observations.leaves]
        found = [
            index
            for index, (path, leaf) in enumerate(observations.leaves)
            if path[:1] == (MASK,) and not is_choice(leaf)
        ]
        if isinstance(actions, ChoiceActions) and sum(sizes[n] for n in found) == actions.size:
            return cls(actions, sum(sizes[found[0] :]) + observations.pixels)
        return None

    def columns(self, width: int) -> slice:
        return slice(start := width - self.from_end, start + self.actions.size)

    def allowed(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[..., self.columns(inputs.shape[-1])] > 0.5

    def is_empty(self, inputs: np.ndarray) -> Any:
        """Whether some choice has no option left."""
        starts = [each.start for each in self.actions.options]
        return ~np.logical_or.reduceat(self.allowed(inputs), starts, axis=-1).all(axis=-1)

    def masked(self, inputs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Vectors whose `best` is the best of the allowed options."""
        return np.where(self.allowed(inputs), np.maximum(vectors, LEAST_ALLOWED), -1)

    def around(self, actor: Callable[[np.ndarray], np.ndarray]) -> "MaskedActor":
        return MaskedActor(self, actor)

    def nearest(self, flat: np.ndarray, action: Any) -> Any:
        """The action itself if it is allowed, or else the nearest that is."""
        allowed, wanted = self.allowed(flat), np.ravel(action) - self.actions.starts
        options = [np.flatnonzero(allowed[each]) for each in self.actions.options]
        chosen = [each[np.abs(each - n).argmin()] for each, n in zip(options, wanted, strict=True)]
        return action if (wanted == chosen).all() else self.actions.action(chosen)


@dataclasses.dataclass
class MaskedActor:
    """A class and no closure, so that it can be sent to a worker."""

    mask: ActionMask
    actor: Callable[[np.ndarray], np.ndarray]

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.mask.masked(inputs, self.actor(inputs))


def flags_of(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A mask as zeros and ones of this shape, or ValueError. A tuple has one for each choice."""
    try:
        flags = flat_numbers(tuple(mask) if isinstance(mask, list) else mask).reshape(shape)
        if ((flags == 0) | (flags == 1)).all():
            return flags
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"action mask must have a 0 or a 1 for each of {shape[-1]} options, but is {mask!r:.60}"
    )
