"""Steps the training environment."""

import logging
import math
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import NoiseConfig, PolicyConfig, ScalingConfig
from ddpg_lightning.envs.simulator import LONGEST_EPISODE, Simulator
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.seeds import EpisodeSeeds, random_stream
from ddpg_lightning.policy import memory
from ddpg_lightning.policy.operations import Actor

log = logging.getLogger(__name__)

# With no time limit. It doubles each time that it is hit, so a long episode is soon seen whole.
FIRST_CAP = 10_000
COUNTS = ("episodes", "failures", "steps", "cap")


class Collector:
    def __init__(
        self,
        simulator: Simulator,
        seed: int,
        noise: NoiseConfig,
        pace: PolicyConfig,
        scaling: ScalingConfig,
    ) -> None:
        self.simulator, self.pace = simulator, pace
        self.lowest_reward = -math.inf if scaling.reward_min is None else scaling.reward_min
        self.highest_reward = math.inf if scaling.reward_max is None else scaling.reward_max
        self.seeds = EpisodeSeeds(seed)
        self.explorer = Explorer(noise, simulator.actions, random_stream(seed, "exploration"))
        self.episodes = self.failures = self.steps = 0  # an episode counts once it is begun
        self.cap = FIRST_CAP

    def begin_episode(self) -> Episode:
        simulator, seed = self.simulator, self.seeds.training(self.episodes + self.failures)
        self.episodes += 1
        first = simulator.reset(seed, f"training episode {self.episodes:,}")
        simulator.cap = self.cap
        self.explorer.reset()
        self.state = memory.empty_state(self.pace, len(first), simulator.actions.size)
        return Episode(seed, first)

    def drop_episode(self, steps_kept: int) -> None:
        """It failed. The next one takes its number, on the next seed."""
        self.episodes, self.failures, self.steps = self.episodes - 1, self.failures + 1, steps_kept

    def decide(self, episode: Episode, actor: Actor | None) -> None:
        """Choose an action, and step for as long as it is held. No actor plays the warm-up."""

        def explore(inputs: np.ndarray) -> np.ndarray:
            intended = None
            if actor:
                episode.intended_actions.append(intended := actor(inputs))
            vector = self.explorer.explore(intended)
            if math.isnan(np.dot(vector, vector)):
                source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
                raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
            episode.inputs.append(inputs.copy())
            episode.actions.append(vector)
            episode.rewards.append(0.0)
            return vector

        action = self.explorer.action(
            memory.advance(self.pace, self.state, episode.observation, explore)
        )
        self.step(episode, action)
        while not episode.ended and memory.is_holding(self.state):
            memory.advance(self.pace, self.state, episode.observation, explore)
            self.step(episode, action)

    def step(self, episode: Episode, action: Any) -> None:
        # A copy, since an environment may change its action in place.
        outcome = self.simulator.step(action.copy())
        self.steps += 1
        episode.observation, reward, episode.terminated, episode.ended = outcome
        episode.step_rewards.append(reward)
        episode.rewards[-1] += self.clipped(reward)
        episode.recording.add(action, outcome)
        if self.simulator.is_capped:
            self.raise_cap()

    def clipped(self, reward: float) -> float:
        return min(max(reward, self.lowest_reward), self.highest_reward)

    def raise_cap(self) -> None:
        if self.cap == FIRST_CAP:
            log.warning(
                "%s declares no time limit, and training episode %d has not ended after %s steps. "
                "It bootstraps there, and each that is cut lets the next run twice as long. If "
                "they never end, set env.max_episode_steps.",
                *(self.simulator.config.id, self.episodes, f"{self.cap:,}"),
            )
        self.cap = min(2 * self.cap, LONGEST_EPISODE)

    def state_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in COUNTS}
        return counts | {"explorer": self.explorer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in COUNTS if name in state})
        self.explorer.load_state_dict(state["explorer"])
