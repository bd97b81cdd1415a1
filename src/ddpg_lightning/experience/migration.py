"""Checkpoints of version 1 hold finished n-step rows. This recovers the steps that made them."""

from typing import Any

import numpy as np

from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.transitions import Transitions


def rows_in_order(state: dict[str, Any], layout: Layout) -> Transitions:
    rows, inputs = state["rows"].cpu().numpy(), layout.stack * layout.observation_size
    if state["added"] > len(rows):
        rows = np.roll(rows, -state["added"], axis=0)
    observations, next_observations, actions = np.split(rows[:, :-2], [inputs, 2 * inputs], axis=1)
    indices = np.full(len(rows), -1)
    return Transitions(observations, next_observations, actions, rows[:, -2], rows[:, -1], indices)


def episodes_in(rows: Transitions, gamma: float, n: int) -> list[tuple[int, int]]:
    """Returns each episode's start and stop, by checking that each row fits the rows after it."""
    after, discounts = rows.next_observations, rows.discounts.tolist()
    leads_on = (after[:-n] == rows.observations[n:]).all(axis=1).tolist()
    ends_alike = (after[:-1] == after[1:]).all(axis=1).tolist()
    stops = [len(after)]
    for row in range(len(after) - 2, -1, -1):
        left = stops[-1] - row
        if left > n:
            fits, discount = leads_on[row], gamma**n
        else:
            fits, discount = ends_alike[row], gamma**left * (discounts[stops[-1] - 1] > 0)
        if not fits or abs(discounts[row] - discount) > 1e-6 * discount + 1e-37:
            stops.append(row + 1)
    stops.reverse()
    return list(zip([0, *stops[:-1]], stops, strict=True)) if len(after) else []


def restore_replay(replay: Replay, state: dict[str, Any], gamma: float, n: int) -> None:
    rows, size = rows_in_order(state, replay.layout), replay.layout.observation_size
    replay.capacity = max(replay.capacity, len(rows.rewards))
    for first, stop in episodes_in(rows, gamma, n):
        # R_t − γ R_{t+1} = r_t − γ^n r_{t+n}, where both are 0 past the episode's end.
        sums = [*rows.rewards[first:stop].tolist(), 0.0]
        rewards = [0.0] * (stop - first + n)
        for t in reversed(range(stop - first)):
            later = gamma * sums[t + 1] - gamma**n * rewards[t + n] if n > 1 else 0.0
            rewards[t] = sums[t] - later
        replay.add(
            rows.observations[first:stop, -size:],
            rows.actions[first:stop],
            rewards[:-n],
            rows.next_observations[stop - 1, -size:],
            terminated=rows.discounts[stop - 1] == 0,
        )
    replay.rng.bit_generator.state = state["rng"]


def restore_second_buffer(second: SecondBuffer, state: dict[str, Any]) -> None:
    second.rows.append(**rows_in_order(state["replay"], second.first.layout).columns())
    second.judged = second.first.steps.added - sum(map(len, state["arrivals"]))
    second.rng.bit_generator.state = state["replay"]["rng"]
