"""Turns what each step measured into the cost that a bound's critic learns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.experience.multipliers import Multiplier
from ddpg_lightning.experience.replay import Replay

COST_SIZE = 0.1  # as a root mean square, so that a rare cost does not drown the rewards
LEVEL_DEVIATIONS = 0.25


class Cost:
    """Less of its discounted sum moves an episode's figure toward the bound.

    With v the step's value and b the bound, both negated for a `min`:
    `sum`: v. `mean`: v − b. `last`: v − b at a termination, and else (1 − γ) (v − b).
    A peak is no sum, so the square of v's excess over a level below b stands in for it.
    """

    def __init__(self, bound: Bound, reduction: str) -> None:
        self.bound, self.multiplier = bound, Multiplier(bound.reduced_by(reduction))
        self.reduction = reduction
        if reduction in ("max", "min"):  # to raise a maximum, say, every step is raised
            self.reduction = "peak" if reduction == bound.side else "mean"
        self.limit = self.level = bound.sign * bound.limit
        self.seen = {
            "steps": 0,
            "count": 0,
            "excess": 0.0,
            "squares": 0.0,
            "size": 0.0,
            "lowest": self.limit,
        }

    def observe(self, values: np.ndarray, terminates: np.ndarray, gamma: float) -> None:
        seen, excess = self.seen, -self.bound.slack(values[~np.isnan(values)])
        seen["steps"], seen["count"] = seen["steps"] + len(values), seen["count"] + len(excess)
        seen["excess"] += float(excess.sum())
        seen["squares"] += float(np.square(excess).sum())
        seen["lowest"] = min(seen["lowest"], self.limit + float(excess.min(initial=0)))
        self.set_level()
        seen["size"] += float(np.square(self.unscaled(values, terminates, gamma)).sum())

    def set_level(self) -> None:
        """Sets the level at which costs begin: a little below the bound, to push peaks under it."""
        mean, square = (
            self.seen[name] / max(1, self.seen["count"]) for name in ("excess", "squares")
        )
        self.level = max(
            self.seen["lowest"], self.limit - LEVEL_DEVIATIONS * max(0.0, square - mean**2) ** 0.5
        )

    def unscaled(self, values: np.ndarray, terminates: np.ndarray, gamma: float) -> np.ndarray:
        signed = self.bound.sign * values
        if self.reduction == "peak":
            signed = np.square(np.maximum(signed - self.level, 0))
        elif self.reduction == "last":
            signed = (signed - self.limit) * np.where(terminates, 1, max(1 - gamma, 1e-3))
        elif self.reduction == "mean":
            signed = signed - self.limit
        return np.where(np.isnan(signed), 0, signed)

    def summed(
        self, values: np.ndarray, terminates: np.ndarray, counts: np.ndarray, gamma: float
    ) -> np.ndarray:
        """[N, n] → [N], scaled. `counts` is False past an episode's end."""
        scale = (
            COST_SIZE * (self.seen["steps"] / self.seen["size"]) ** 0.5
            if self.seen["size"]
            else 0.0
        )
        costs = self.unscaled(values, terminates, gamma) * counts
        return costs @ (scale * gamma ** np.arange(values.shape[1]))

    def state_dict(self) -> dict[str, Any]:
        return {"seen": dict(self.seen), "multiplier": self.multiplier.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen = dict(state["seen"])
        self.multiplier.load_state_dict(state["multiplier"])
        self.set_level()


def n_step_costs(
    costs: Sequence[Cost], replay: Replay, indices: np.ndarray, gamma: float, n: int
) -> np.ndarray:
    """[costs, N], over the same steps as the transitions' rewards."""
    episode = replay.steps.take("episode", indices).astype(np.int64)
    stop, terminated = (
        replay.episodes.take(name, episode)[:, None] for name in ("stop", "terminated")
    )
    steps = indices[:, None] + np.arange(n)
    values, terminates = replay.steps.take("measures", steps), terminated & (steps == stop - 1)
    sums = [
        cost.summed(values[..., i], terminates, steps < stop, gamma) for i, cost in enumerate(costs)
    ]
    return np.array(sums, np.float32)
