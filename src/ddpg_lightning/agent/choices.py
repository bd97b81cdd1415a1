"""The update under an action mask, where the critics read a choice as one-hot in ±1."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ddpg_lightning.experience.transitions import Transitions

LOGIT_SCALE = 3.0  # from a difference between two scores to the log odds of their order
EXCLUDED = 100.0  # more than any two scores differ by


class MaskedChoices(NamedTuple):
    options: Sequence[slice] = ()  # of each choice. With no mask there are none

    def __call__(self, steps: Transitions, observations: Tensor, vectors: Tensor) -> Tensor:
        """The best allowed options."""
        if not self.options:
            return vectors
        masks = steps.next_masks if observations is steps.next_observations else steps.masks
        scores = vectors.detach() + EXCLUDED * (masks - 1)
        parts = [scores[:, each] for each in self.options]
        best = [(each >= each.amax(1, keepdim=True)).float() for each in parts]
        return 2 * torch.cat([each / each.sum(1, keepdim=True) for each in best], dim=1) - 1

    def valued(
        self, steps: Transitions, observations: Tensor, vectors: Tensor, values_of: Callable
    ) -> Tensor:
        """The values of the best allowed options, [K, N], with a gradient for the actor.

        The critics learn only of one-hot actions, so their own gradient there says little of the
        other options. They value a random allowed rival instead, and the gradient is that of a
        logistic loss on the order of the two, weighted by the difference in value.
        """
        if not self.options:
            return values_of(vectors)
        chosen = self(steps, observations, vectors)
        rival = self(steps, observations, torch.rand_like(chosen) - chosen)
        values = values_of(chosen)
        gain = (values_of(rival) - values).detach()
        logits = LOGIT_SCALE * (vectors * (rival - chosen) / 2).sum(1)
        weights = gain.relu() - gain.abs() * logits.detach().sigmoid()
        return values + weights * (logits - logits.detach())
