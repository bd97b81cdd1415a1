"""Whether an exported file acts as its policy does."""

from typing import NamedTuple

import numpy as np

from ddpg_lightning.envs.spaces.actions import ActionAdapter, ChoiceActions
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.policy.status import Status

# Of the actor's output, in [−1, 1]. Runtimes add in different orders.
TOLERANCE = 1e-4
FAMILIAR_TOLERANCE = 0.01  # of a distance whose limit is 1


class Output(NamedTuple):
    """What an exported file gave at each step."""

    actions: np.ndarray
    statuses: np.ndarray
    held: np.ndarray | None = None  # the vector in its state


def expected_vectors(policy: Policy, flat: np.ndarray, held: np.ndarray | None) -> np.ndarray:
    """Returns the policy's vectors, each from the file's last action, so rounding cannot grow."""
    if held is None:
        return policy.vectors(flat)
    vectors, state = [], np.zeros(policy.state_size)
    for observation, theirs in zip(flat, held, strict=True):
        vectors.append(policy.memory.step(state, observation, policy.vectors))
        if policy.memory.sees_action or policy.guard:
            policy.memory.held(state)[:] = theirs
    return np.array(vectors)


def could_mean(policy: Policy, flat: np.ndarray, vector: np.ndarray, action: np.ndarray) -> bool:
    """Whether a vector within the tolerance of this one stands for the action, under the guard."""
    limits = policy.guard.verdict(flat) if policy.guard else policy.actions.limits()
    action, is_guarded = np.ravel(action), bool(policy.guard)
    return all(
        part_could_mean(
            adapter, vector[columns], action[own], limits[0][own], limits[1][own], is_guarded
        )
        for _, adapter, columns, own in policy.actions.parts
    )


def part_could_mean(
    adapter: ActionAdapter,
    vector: np.ndarray,
    action: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    is_guarded: bool,
) -> bool:
    if isinstance(adapter, ChoiceActions):
        near = [
            np.flatnonzero(vector[each] >= vector[each].max() - TOLERANCE)
            for each in adapter.options
        ]
        return all(
            action[n] in np.clip(options + adapter.starts[n], lowest[n], highest[n])
            for n, options in enumerate(near)
        )
    ends = (np.ravel(adapter.best(vector + shift)) for shift in (-TOLERANCE, TOLERANCE))
    low, high = (np.clip(each, lowest, highest) for each in ends)
    is_rounded = adapter.dtype.kind == "f"
    rounding = np.abs(np.spacing(low.astype(action.dtype))) if is_rounded else 0
    if is_guarded:  # a guard's limits allow no rounding
        least, most, _ = adapter.limits()
        is_below = (action < lowest) & (lowest > least) & (lowest < highest)
        if (is_below | ((action > highest) & (highest < most))).any():
            return False
    return bool(((low - rounding <= action) & (action <= high + rounding)).all())


def refuse_disagreement(policy: Policy, flat: np.ndarray, output: Output) -> None:
    vectors, statuses = expected_vectors(policy, flat, output.held), policy.statuses(flat)
    for row, vector, ours, action, theirs in zip(flat, vectors, statuses, *output[:2], strict=True):
        may_round = {ours, theirs} == {Status.OK, Status.UNFAMILIAR}
        if ours != theirs and not (
            may_round and abs(policy.distance(row) - 1) < FAMILIAR_TOLERANCE
        ):
            raise RunError(
                f"the exported file gives the status {theirs} where the policy gives {ours}, so "
                "nothing was written"
            )
        if ours != Status.FALLBACK and not could_mean(policy, row, vector, action):
            wanted = policy.guarded(row, policy.actions.best(vector))
            raise RunError(
                f"the exported file gives the action {action} where the policy gives {wanted}, so "
                "nothing was written"
            )
