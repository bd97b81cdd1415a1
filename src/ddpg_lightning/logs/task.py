"""What reading a log needs to know of the task, and the rewards of `data.reward`."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.spaces.actions import ActionAdapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError, UserCodeError

ROUNDING = 1e-4  # of an action's range, by which a printed number may pass its bound


@dataclasses.dataclass
class Task:
    """The spaces are those under any `env.wrappers`."""

    env: EnvConfig
    observations: ObservationAdapter
    actions: ActionAdapter
    labels: Sequence[str]  # of the observation's components
    columns: Mapping[str, str]
    reward: Callable[..., Any] | None
    time_limit: int | None
    capacity: int
    # What the user should hear of, each with the sources that it is true of.
    notes: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def note(self, source: str, text: str) -> None:
        self.notes.setdefault(text, []).append(source)

    def rewards_of(self, seen: np.ndarray, applied: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Returns what `data.reward` gives for these steps, whose observations are flat."""
        assert self.reward
        space = self.actions.space
        actions = applied.reshape(-1, *space.shape).astype(space.dtype)
        arguments = self.batch(seen), actions, self.batch(after)
        try:
            rewards = np.array(self.reward(*arguments), float)
        except Exception as error:
            raise UserCodeError(
                f"data.reward raised {error!r}. It takes (observation, action, next_observation), "
                "each with a row for every step."
            ) from error
        if rewards.shape not in ((len(seen),), (len(seen), 1)):
            raise InputError(
                f"data.reward must give one number for each of {len(seen):,} rows, but gave shape "
                f"{rewards.shape}. Take a column as in observation[:, 0]."
            )
        if not (is_finite := np.isfinite(rewards := rewards.ravel())).all():
            row = is_finite.argmin()
            raise InputError(f"data.reward gave {rewards[row]} for the observation {seen[row]}")
        return rewards

    def reads_outcome(self, seen: np.ndarray, applied: np.ndarray, after: np.ndarray) -> bool:
        """Returns whether `data.reward` depends on the next observation."""
        rewards = (self.rewards_of(seen, applied, each) for each in (after, after[::-1], seen))
        return len({each.tobytes() for each in rewards}) > 1

    def batch(self, flat: np.ndarray) -> Any:
        """Returns flat observations as a vector environment would give them."""
        if isinstance(space := self.observations.space, spaces.Box):
            return flat.reshape(-1, *space.shape).copy()
        rows = [spaces.unflatten(space, row) for row in flat]
        empty: Any = create_empty_array(space, len(rows))
        return concatenate(space, rows, empty)
