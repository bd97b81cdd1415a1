"""Steps the training environment."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.seeds import EpisodeSeeds, random_stream
from ddpg_lightning.policy.operations import Operation, run


class Collector:
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self.simulator = simulator
        self.warmup_steps, self.warmup_episodes = config.warmup_steps, config.warmup_episodes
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
        return Episode(self.simulator.reset(seed, f"training episode {self.episodes:,}"))

    def step(self, episode: Episode, policy: Sequence[Operation]) -> None:
        intended = None
        if self.steps >= self.warmup_steps:
            intended = run(policy, episode.observations[-1])
            episode.intended_actions.append(intended)
        vector = self.explorer.explore(intended)
        if math.isnan(np.dot(vector, vector)):
            source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
            raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
        observation, reward, terminated, truncated = self.simulator.step(
            self.explorer.action(vector)
        )
        self.steps += 1
        episode.actions.append(vector)
        episode.observations.append(observation)
        episode.rewards.append(reward)
        episode.terminated, episode.ended = terminated, terminated or truncated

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
