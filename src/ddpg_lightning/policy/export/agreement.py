"""Whether an exported file acts as its policy does."""

from typing import NamedTuple

import numpy as np

from ddpg_lightning.envs.spaces.actions import ChoiceActions
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.policy import Policy

# Of the actor's output, in [−1, 1]. Runtimes add in different orders.
TOLERANCE = 1e-4


class Output(NamedTuple):
    """Of an exported file, at each step."""

    actions: np.ndarray
    held: np.ndarray | None = None  # the vector in its state


def expected_vectors(policy: Policy, flat: np.ndarray, held: np.ndarray | None) -> np.ndarray:
    """Each step starts from the file's last action, or its rounding could feed back and grow."""
    if held is None:
        return policy.vectors(flat)
    vectors, state = [], np.zeros(policy.state_size)
    for observation, theirs in zip(flat, held, strict=True):
        vectors.append(policy.memory.advance(state, observation, policy.vectors).copy())
        if policy.memory.sees_action:
            policy.memory.held(state)[:] = theirs
    return np.array(vectors)


def could_mean(policy: Policy, vector: np.ndarray, action: np.ndarray) -> bool:
    """Whether a vector within the tolerance of this one stands for the action."""
    adapter = policy.actions
    if isinstance(adapter, ChoiceActions):
        choices = zip(adapter.options, np.ravel(action) - adapter.starts, strict=True)
        return all(
            0 <= choice < len(vector[each])
            and vector[each][choice] >= vector[each].max() - TOLERANCE
            for each, choice in choices
        )
    low, high = adapter.best(vector - TOLERANCE), adapter.best(vector + TOLERANCE)
    rounding = np.abs(np.spacing(low)) if low.dtype.kind == "f" else 0
    return bool(((low - rounding <= action) & (action <= high + rounding)).all())


def refuse_disagreement(policy: Policy, flat: np.ndarray, output: Output) -> None:
    vectors = expected_vectors(policy, flat, output.held)
    for vector, action in zip(vectors, output.actions, strict=True):
        if not could_mean(policy, vector, action):
            raise RunError(
                f"the exported file gives the action {action} where the policy gives "
                f"{policy.actions.best(vector)}, so nothing was written"
            )
