"""Draws surprising steps more often, after LAP (Fujimoto, Meger and Precup 2020)."""

import numpy as np
import torch

from ddpg_lightning.experience.columns import Columns
from ddpg_lightning.experience.replay import Replay

HIGHEST = 4  # a new step's priority, and the candidates drawn for each that is kept


def priority(errors: np.ndarray, exponent: float) -> np.ndarray:
    """max(|δ| / mean |δ|, 1)^exponent. The mean frees it from the scale of the errors."""
    return np.clip((errors / (errors.mean() or 1)) ** exponent, 1, HIGHEST)


class Priorities:
    """Resamples the replay's own draws by priority, so the two preferences multiply."""

    def __init__(self, replay: Replay, exponent: float) -> None:
        self.replay, self.exponent = replay, exponent
        self.steps = Columns(0, priority="f4")

    def draw(self, count: int) -> np.ndarray:
        """Returns the indices of `count` steps."""
        replay, steps = self.replay, self.steps
        if new := replay.steps.added - steps.added:
            steps.capacity = replay.steps.capacity
            steps.append(priority=np.full(new, HIGHEST))
        candidates = replay.draw_indices(HIGHEST * count)
        ends = steps.take("priority", candidates).cumsum(dtype=np.float64)
        # Evenly spaced, so that no candidate is taken twice. Their order is random already.
        return candidates[ends.searchsorted((np.arange(count) + 0.5) * (ends[-1] / count))]

    def update(self, drawn: torch.Tensor, td_errors: torch.Tensor) -> None:
        steps = self.steps
        indices, errors = (each.cpu().numpy().ravel() for each in (drawn, td_errors))
        is_held = indices >= steps.added - len(steps)  # a second buffer's may be long gone
        priorities = priority(errors, self.exponent)
        steps.arrays["priority"][indices[is_held] % steps.capacity] = priorities[is_held]
