"""What a policy remembers between steps: the action that it holds, and its stacked observations.

A state has the steps left for the held vector, that vector, and the stacked observations, oldest
first. It is all zeros when an episode begins.
"""

from collections.abc import Callable

import numpy as np

from ddpg_lightning.config.schema import PolicyConfig


def empty_state(pace: PolicyConfig, observation_size: int, action_size: int) -> np.ndarray:
    return np.zeros(1 + action_size + pace.stack * observation_size)


def is_holding(state: np.ndarray) -> bool:
    return bool(state[0] > 1)


def advance(
    pace: PolicyConfig,
    state: np.ndarray,
    observation: np.ndarray,
    decide: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Move `state` on by one step, in place, and give the vector to act on."""
    size = len(observation)
    held, stacked = state[1 : -pace.stack * size], state[-pace.stack * size :]
    if is_holding(state):
        state[0] -= 1
    else:
        if pace.stack > 1:
            stacked[:-size] = stacked[size:] if state[0] else np.tile(observation, pace.stack - 1)
        stacked[-size:] = observation
        held[:], state[0] = decide(stacked), pace.action_repeat
    return held
