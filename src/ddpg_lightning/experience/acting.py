"""Plays training episodes on one simulator: the actor, the noise, and the record of each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import DiscreteActions
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.traits import Traits
from ddpg_lightning.policy.memory import Memory
from ddpg_lightning.policy.operations import Actor


@dataclass(frozen=True)
class RewardClip:
    lowest: float
    highest: float

    def __call__(self, reward: float) -> float:
        return min(max(reward, self.lowest), self.highest)


class Start(NamedTuple):
    seed: int
    number: int
    cap: int  # stands in for a time limit
    traits: Traits
    is_quiet: bool = False  # with no noise, to show how the actor keeps its bounds


class Acting:
    def __init__(
        self,
        simulator: Simulator,
        explorer: Explorer,
        memory: Memory,
        clipped: RewardClip,
        bounded: Sequence[str],
    ) -> None:
        self.simulator, self.explorer, self.clipped = simulator, explorer, clipped
        self.memory, self.bounded = memory, bounded

    def begin(self, episode: Episode, start: Start) -> None:
        simulator = self.simulator
        first = simulator.reset(start.seed, f"training episode {start.number:,}")
        simulator.cap = start.cap
        self.explorer.reset(start.traits)
        self.state, self.observation = np.zeros(self.memory.state_size), first
        self.is_quiet = start.is_quiet
        episode.observation = self.memory.frame(self.state, first)

    def decide(self, episode: Episode, actor: Actor | None) -> None:
        """Choose an action, and step for as long as it is held. No actor plays the warm-up."""

        def explore(inputs: np.ndarray) -> np.ndarray:
            intended = None
            if actor:
                episode.intended_actions.append(intended := actor(inputs))
            vector = (
                intended
                if self.is_quiet and intended is not None
                else self.explorer.explore(intended)
            )
            if math.isnan(np.dot(vector, vector)):
                source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
                raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
            episode.inputs.append(inputs.copy())
            episode.actions.append(vector)
            episode.rewards.append(0.0)
            return vector

        memory, state, actions = self.memory, self.state, self.simulator.actions
        vector = memory.advance(state, self.observation, explore)
        action = actions.best(vector) if self.is_quiet else self.explorer.action(vector)
        if memory.sees_action and isinstance(actions, DiscreteActions):  # the roulette may pick any
            memory.held(state)[:] = actions.vector_of(action)
        self.step(episode, action)
        while not episode.ended and memory.is_holding(state):
            memory.advance(state, self.observation, explore)
            self.step(episode, action)
        episode.observation = memory.frame(state, self.observation)
        if self.bounded:
            episode.measures.append(self.simulator.metrics.take_recent(self.bounded))
        episode.mark()
        if episode.ended:
            episode.metrics = self.simulator.metrics.reduced()

    def step(self, episode: Episode, action: Any) -> None:
        # A copy, since an environment may change its action in place.
        outcome = self.simulator.step(action.copy())
        self.observation, reward, episode.terminated, episode.ended = outcome
        episode.step_rewards.append(reward)
        episode.rewards[-1] += self.clipped(reward)
        episode.recording.add(action, outcome)
        episode.is_capped = self.simulator.is_capped
