"""A recorded episode, played again to see whether the simulator has changed."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.experience.episode import Episode

MOST_STEPS = 2000
# Another processor's rounding starts below this share of a component's size. It may grow without
# bound, but not by this factor in one step.
ROUNDING, JUMP = 1e-6, 1000


class Witness(NamedTuple):
    seed: int
    actions: np.ndarray  # [steps, ...]
    outcomes: np.ndarray  # [steps, observation + 2]: each step's observation, reward and end

    @classmethod
    def of(cls, episode: Episode) -> "Witness":
        actions, *outcomes = zip(*episode.steps[:MOST_STEPS], strict=True)
        return cls(episode.seed, np.array(actions), np.column_stack(outcomes))

    def replayed(self, simulator: Simulator) -> np.ndarray:
        """Shorter than `outcomes`, if the episode now ends sooner."""
        simulator.reset(self.seed, "the episode replayed before resuming")
        outcomes = []
        for action in self.actions:
            observation, reward, terminated, truncated = simulator.step(
                simulator.actions.conformed(action)
            )
            outcomes.append([*observation, reward, terminated or truncated])
            if terminated or truncated:
                break
        return np.array(outcomes)

    def change_in(self, now: np.ndarray, observations: ObservationAdapter) -> str | None:
        """`now` is what `replayed` gave."""
        before = self.outcomes[: len(now)]
        sizes = np.maximum(np.abs(before), np.abs(now)).max(axis=0)
        gaps = np.abs(now - before) / np.where(sizes > 0, sizes, 1)
        worst = gaps.max(axis=1)
        worst_earlier = np.maximum.accumulate(np.append(0, worst[:-1]))
        jumps = np.flatnonzero((worst > ROUNDING) & (worst > JUMP * worst_earlier))
        if not len(jumps):
            return None
        step = jumps[0]
        index = int(gaps[step].argmax())
        was, is_now = before[step, index], now[step, index]
        if index > observations.size:
            return f"it {'now' if is_now else 'no longer'} ends at step {step + 1:,}"
        name = observations.component_name(index) if index < observations.size else "the reward"
        return f"at step {step + 1:,}, {name} was {was:.7g} and is now {is_now:.7g}"

    def state_dict(self) -> dict[str, Any]:
        arrays = self.actions.astype(float), self.outcomes
        actions, outcomes = (torch.tensor(each) for each in arrays)
        return {"seed": self.seed, "actions": actions, "outcomes": outcomes}

    @classmethod
    def from_state(cls, state: dict[str, Any] | None) -> "Witness | None":
        if state is None:
            return None
        return cls(state["seed"], *(state[name].cpu().numpy().copy() for name in cls._fields[1:]))
