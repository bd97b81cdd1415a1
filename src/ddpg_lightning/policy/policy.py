"""A trained controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.actions import ActionAdapter
from ddpg_lightning.envs.observations import ObservationAdapter
from ddpg_lightning.policy.operations import Operation, run


class Policy:
    """Call it with an environment's observation, and pass the result to `env.step`."""

    def __init__(
        self,
        operations: Sequence[Operation],
        observations: ObservationAdapter,
        actions: ActionAdapter,
        env: EnvConfig,
    ) -> None:
        self.operations = operations
        self.observations = observations
        self.actions = actions
        self.env = env

    def __call__(self, observation: Any) -> Any:
        flat = self.observations.flatten(observation)
        self.observations.check_finite(flat)
        return self.actions.best(self.vectors(flat))

    def vectors(self, flat_observations: np.ndarray) -> np.ndarray:
        """[..., observation] → [..., action], in [−1, 1]."""
        return run(self.operations, flat_observations)
