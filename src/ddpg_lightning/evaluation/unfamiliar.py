"""Finds the observations that leave the range which a policy saw in training."""

from typing import Any

import numpy as np

from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.score import Score

SLACK = 0.05  # of the range's width. New episodes often pass its ends by a little
ROUNDING = 1e-6


def unfamiliar_components(player: PolicyPlayer, score: Score) -> list[dict[str, Any]]:
    """The furthest out first. A file of the first format holds no range."""
    policy = player.policy
    if policy.seen is None or not score.ranges:
        return []
    (low, high, _), ranges = policy.seen, np.array(score.ranges)
    slack = np.maximum(SLACK * (high - low), ROUNDING * np.maximum(np.abs(low), np.abs(high)))
    beyond = np.maximum(low - ranges[:, 0], ranges[:, 1] - high)
    episodes, distances = (beyond > slack).sum(axis=0), beyond.max(axis=0) / (slack + 1e-300)
    places = policy.observations.labels(player.env.names)
    outside = [
        (name, place) for name, place in places.items() if place is not None and episodes[place]
    ]
    return [
        {
            "name": name,
            "trained": [float(low[place]), float(high[place])],
            "met": [float(ranges[:, 0, place].min()), float(ranges[:, 1, place].max())],
            "episodes": int(episodes[place]),
        }
        for name, place in sorted(outside, key=lambda each: -distances[each[1]])
    ]
