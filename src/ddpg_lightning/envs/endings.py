"""Finds the true last observation of a simulator that resets itself."""

from typing import Any

import numpy as np

# Gymnasium's name, its earlier one, and Stable-Baselines3's.
FINAL_OBSERVATION_KEYS = ("final_obs", "final_observation", "terminal_observation")


def is_like(value: Any, observation: Any) -> bool:
    if isinstance(observation, dict):
        return isinstance(value, dict) and observation.keys() <= value.keys()
    if isinstance(observation, tuple):
        return isinstance(value, tuple | list) and len(value) == len(observation)
    is_numeric = isinstance(value, np.ndarray | np.number | list | tuple | int | float)
    return is_numeric and np.size(value) == np.size(observation)


def true_ending(result: Any) -> Any:
    """Returns a step's result with the true last observation, if the simulator reset itself."""
    match result:
        case (observation, reward, terminated, truncated, dict(info)) if terminated or truncated:
            rest = {key: info[key] for key in info if key not in FINAL_OBSERVATION_KEYS}
            finals = (
                info[key] for key in FINAL_OBSERVATION_KEYS if is_like(info.get(key), observation)
            )
            if isinstance(final_info := rest.pop("final_info", None), dict):
                rest |= final_info
            return next(finals, observation), reward, terminated, truncated, rest
    return result
