"""What the critics read of the actor's vector under an action mask: its choice, one-hot in ±1."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ddpg_lightning.experience.transitions import Transitions

# Inverse temperatures of the softmax. The first makes it an argmax, and exp of it fits float32.
HARD, SOFT = 40.0, 3.0


class MaskedChoices(NamedTuple):
    options: Sequence[slice] = ()  # of each choice. With no mask there are none

    def __call__(self, steps: Transitions, observations: Tensor, vectors: Tensor) -> Tensor:
        """The best allowed options, with a softmax's gradient (the straight-through estimator)."""
        if not self.options:
            return vectors
        masks = steps.next_masks if observations is steps.next_observations else steps.masks
        shares = self.softmax(HARD * vectors.detach(), masks)
        if vectors.requires_grad:
            soft = self.softmax(SOFT * vectors, masks)
            shares = shares + soft - soft.detach()
        return 2 * shares - 1

    def softmax(self, logits: Tensor, masks: Tensor) -> Tensor:
        weights = masks * logits.exp()
        parts = [weights[:, each] for each in self.options]
        # At an episode's end, a mask may allow nothing.
        return torch.cat([each / (each.sum(1, keepdim=True) + 1e-30) for each in parts], dim=1)
