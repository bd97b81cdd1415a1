"""The start of an episode, kept so that playing its actions again shows whether it repeats."""

import dataclasses
from typing import Any

import numpy as np

from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.envs.spaces.actions import flat_numbers

# Another processor's rounding starts below this share of a component's size. It may grow without
# bound, but not by this factor in one step.
ROUNDING, JUMP = 1e-6, 1000
MOST_NUMBERS = 1_000_000


@dataclasses.dataclass
class EpisodeRecording:
    seed: int
    most_steps: int = 2000
    actions: list[Any] = dataclasses.field(default_factory=list)
    # For each step: the observation, then the reward and whether the episode ended.
    outcomes: list[np.ndarray] = dataclasses.field(default_factory=list)
    seeds_generators: bool = True

    def add(self, action: Any, outcome: Outcome) -> None:
        if len(self.actions) < min(self.most_steps, MOST_NUMBERS / len(outcome.observation)):
            self.actions.append(action)
            ending = outcome.reward, outcome.ends
            self.outcomes.append(np.concatenate((outcome.observation, ending)))

    def replayed(self, simulator: Simulator) -> "EpisodeRecording":
        """Plays the actions again, and returns the new recording, which may end sooner."""
        again = dataclasses.replace(self, actions=[], outcomes=[])
        name = f"the replayed episode with seed {self.seed}"
        with simulator.playing(self.seed, name, self.seeds_generators):
            for action in self.actions:
                again.add(action, outcome := simulator.step(simulator.actions.conformed(action)))
                if outcome.ends:
                    break
        return again

    def change_in(self, again: "EpisodeRecording", simulator: Simulator) -> str | None:
        now = np.array(again.outcomes)
        before, observations = np.array(self.outcomes[: len(now)]), simulator.observations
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

    def repeats(self, simulator: Simulator) -> bool:
        return self.change_in(self.replayed(simulator), simulator) is None

    def state_dict(self) -> dict[str, Any]:
        actions = [flat_numbers(each) for each in self.actions]
        arrays = {"actions": np.array(actions), "outcomes": np.array(self.outcomes)}
        return vars(self) | arrays
