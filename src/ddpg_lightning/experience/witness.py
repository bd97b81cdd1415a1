"""A recorded episode, played again to see whether the simulator has changed."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.experience.episode import Episode

MOST_STEPS = 2000
# A difference below this share of a component's largest size is another processor's rounding.
ROUNDING = 1e-5


class Witness(NamedTuple):
    seed: int
    actions: np.ndarray  # [steps, ...]
    outcomes: np.ndarray  # [steps, observation + 1]: each step's observation, then its reward

    @classmethod
    def of(cls, episode: Episode) -> "Witness":
        actions, observations, rewards = zip(*episode.steps[:MOST_STEPS], strict=True)
        return cls(episode.seed, np.array(actions), np.column_stack([observations, rewards]))

    def replayed(self, simulator: Simulator) -> np.ndarray:
        """Shorter than `outcomes`, if the episode now ends sooner."""
        simulator.reset(self.seed, "the episode replayed before resuming")
        outcomes = []
        for action in self.actions:
            observation, reward, terminated, truncated = simulator.step(
                simulator.actions.conformed(action)
            )
            outcomes.append([*observation, reward])
            if terminated or truncated:
                break
        return np.array(outcomes)

    def change_in(self, simulator: Simulator) -> str | None:
        """Only the first step that differs counts: after it, rounding may grow without bound."""
        now = self.replayed(simulator)
        before = self.outcomes[: len(now)]
        if not len(differing := np.flatnonzero((now != before).any(axis=1))):
            if len(now) == len(self.outcomes):
                return None
            change = f"the episode now ends at step {len(now):,}"
        else:
            step = differing[0]
            excess = np.abs(now[step] - before[step]) - ROUNDING * np.abs(before).max(axis=0)
            if not (excess > 0).any():
                return None
            index = int(np.argmax(excess > 0))
            is_reward = index == simulator.observations.size
            name = "the reward" if is_reward else simulator.observations.component_name(index)
            was, is_now = before[step, index], now[step, index]
            change = f"at step {step + 1:,}, {name} was {was:.6g} and is now {is_now:.6g}"
        # Nothing can be told of a simulator that does not repeat an episode from its seed.
        return change if np.array_equal(now, self.replayed(simulator)) else None

    def state_dict(self) -> dict[str, Any]:
        arrays = self.actions.astype(float), self.outcomes
        actions, outcomes = (torch.tensor(each) for each in arrays)
        return {"seed": self.seed, "actions": actions, "outcomes": outcomes}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None) -> "Witness | None":
        if state is None:
            return None
        return cls(state["seed"], *(state[name].cpu().numpy().copy() for name in cls._fields[1:]))
