"""Steps the training environment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode, Step
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.seeds import EpisodeSeeds, random_stream
from ddpg_lightning.policy.operations import Operation, run


class Collector:
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self.simulator = simulator
        self.warmup_steps, self.warmup_episodes = config.warmup_steps, config.warmup_episodes
        self.pace = config.policy
        self.warms_up_with_actor = config.init_from is not None
        lowest, highest = config.scaling.reward_min, config.scaling.reward_max
        self.lowest_reward = -math.inf if lowest is None else lowest
        self.highest_reward = math.inf if highest is None else highest
        self.seeds = EpisodeSeeds(config.seed)
        self.explorer = Explorer(
            config.noise, simulator.actions, random_stream(config.seed, "exploration")
        )
        self.episodes = 0  # begun
        self.steps = 0

    def count_probing(self, steps: int) -> None:
        """Steps that the simulator took before training. They store nothing, and earn nothing."""
        self.steps += steps
        self.warmup_steps += steps

    def begin_episode(self) -> Episode:
        if self.episodes == self.warmup_episodes:
            self.warmup_steps = min(self.warmup_steps, self.steps)
        seed = self.seeds.training(self.episodes)
        self.episodes += 1
        self.explorer.reset()
        first = self.simulator.reset(seed, f"training episode {self.episodes:,}")
        return Episode(np.tile(first, self.pace.stack), seed)

    def decide(self, episode: Episode, policy: Sequence[Operation]) -> None:
        """Choose an action, and hold it for `policy.action_repeat` steps."""
        intended = None
        if self.steps >= self.warmup_steps or self.warms_up_with_actor:
            intended = run(policy, episode.observations[-1])
            episode.intended_actions.append(intended)
        vector = self.explorer.explore(intended)
        if math.isnan(np.dot(vector, vector)):
            source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
            raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
        action, earned = self.explorer.action(vector), 0.0
        for _ in range(self.pace.action_repeat):
            # A copy, since an environment may change its action in place.
            observation, reward, terminated, truncated = self.simulator.step(action.copy())
            self.steps += 1
            episode.steps.append(Step(action, observation, reward, terminated or truncated))
            earned += self.clipped(reward)
            if terminated or truncated:
                break
        if self.pace.stack > 1:
            earlier = episode.observations[-1][len(observation) :]
            observation = np.concatenate([earlier, observation])
        episode.actions.append(vector)
        episode.observations.append(observation)
        episode.rewards.append(earned)
        episode.terminated, episode.ended = terminated, terminated or truncated

    def clipped(self, reward: float) -> float:
        return min(max(reward, self.lowest_reward), self.highest_reward)

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "steps": self.steps,
            "warmup_steps": self.warmup_steps,
            "explorer": self.explorer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes, self.steps = state["episodes"], state["steps"]
        self.warmup_steps = state["warmup_steps"]
        self.explorer.load_state_dict(state["explorer"])
