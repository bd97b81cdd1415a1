"""Count-based exploration within an episode, for discrete observations and actions.

Until a reward tells the options apart, an actor walks in a cycle, and it returns there after each
random action. Playing each option in turn leaves the cycle, and covers the states around it.
"""

import numpy as np

from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import ActionAdapter, ChoiceActions
from ddpg_lightning.envs.spaces.masks import ActionMask
from ddpg_lightning.envs.spaces.observations import MASK

# Of the episodes. The others keep to the actor, since coming back to a state may be right.
COUNTED_SHARE = 0.5
MOST_STATES = 100_000  # an endless episode then counts anew


class EpisodicCounts:
    """How often one episode has played each option, for each input of the actor."""

    def __init__(self, actions: ActionAdapter, mask: ActionMask | None) -> None:
        self.actions, self.mask, self.counts = actions, mask, dict[int, np.ndarray]()

    @classmethod
    def drawn(cls, simulator: Simulator, rng: np.random.Generator) -> "EpisodicCounts | None":
        """Returns new counts for a random share of episodes, if the spaces are discrete."""
        leaves = simulator.observations.leaves
        has_floats = any(leaf.dtype.kind == "f" and path[:1] != (MASK,) for path, leaf in leaves)
        if has_floats or not isinstance(simulator.actions, ChoiceActions):
            return None
        return cls(simulator.actions, simulator.mask) if rng.random() < COUNTED_SHARE else None

    def least_played(self, inputs: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """The vector of the least played options that are allowed. `vector` breaks the ties."""
        if len(self.counts) >= MOST_STATES:
            self.counts.clear()
        counts = self.counts.setdefault(hash(inputs.tobytes()), np.zeros(self.actions.size))
        scores = vector - 3 * counts  # a vector spans only 2
        if self.mask:
            scores = np.where(self.mask.allowed(inputs), scores, -np.inf)
        chosen = self.actions.vector_of(self.actions.best(scores))
        counts += chosen > 0
        return chosen
