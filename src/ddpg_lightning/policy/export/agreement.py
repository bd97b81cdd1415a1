"""Whether an exported file acts as its policy does."""

import numpy as np

from ddpg_lightning.envs.spaces.actions import ChoiceActions
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.policy import Policy

# Of the actor's output, in [−1, 1]. Runtimes add in different orders.
TOLERANCE = 1e-4


def expected_vectors(policy: Policy, flat: np.ndarray) -> np.ndarray:
    if not policy.state_size:
        return policy.vectors(flat)
    vectors, state = [], np.zeros(policy.state_size)
    for observation in flat:
        vector, state = policy.advance(observation, state)
        vectors.append(vector)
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


def refuse_disagreement(policy: Policy, flat: np.ndarray, actions: np.ndarray) -> None:
    for vector, action in zip(expected_vectors(policy, flat), actions, strict=True):
        if not could_mean(policy, vector, action):
            raise RunError(
                f"the exported file gives the action {action} where the policy gives "
                f"{policy.actions.best(vector)}, so nothing was written"
            )
