"""Plays training episodes on one simulator: the actor, the noise, and the record of each step."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.envs.goals import DESIRED, GoalReward
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import DiscreteActions
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.other_goals import Step, draw_other_goals, step_of
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.policy.memory import Memory
from ddpg_lightning.policy.operations import Actor


@dataclass(frozen=True)
class RewardClip:
    lowest: float
    highest: float

    def __call__(self, reward: float) -> float:
        return min(max(reward, self.lowest), self.highest)


# From a simulator and an episode's seed, to a function from a flat observation to an action.
Teacher = Callable[[Simulator, int], Callable[[np.ndarray], Any]]
PAIRED_TOGETHER = 2000  # decisions


def no_correction(simulator: Simulator, seed: int) -> Callable[[np.ndarray], Any]:
    """Under `Residual`, this plays as its controller does."""
    return lambda _: simulator.actions.best(np.zeros(simulator.actions.size))


class Rules(NamedTuple):
    """What holds for all episodes."""

    memory: Memory
    clipped: RewardClip
    bounded: Sequence[str]  # the metric of each bound
    teacher: Teacher | None
    has_hindsight: bool


class Start(NamedTuple):
    seed: int
    number: int
    cap: int  # stands in for a time limit
    hyperparameters: Hyperparameters
    is_noiseless: bool  # with no noise, to show how the actor keeps its bounds
    teacher_acts: bool  # by the teacher
    reach: float  # from the teacher's advice


class Acting:
    def __init__(self, simulator: Simulator, explorer: Explorer, rules: Rules) -> None:
        self.simulator, self.explorer = simulator, explorer
        self.memory, self.clipped, self.bounded, self.teacher, self.has_hindsight = rules

    def begin(self, episode: Episode, start: Start) -> None:
        simulator = self.simulator
        first = simulator.reset(start.seed, f"training episode {start.number:,}")
        simulator.cap = start.cap
        self.explorer.reset(start.hyperparameters)
        self.state, self.observation = np.zeros(self.memory.state_size), first
        self.start, self.is_noiseless = start, start.is_noiseless
        self.advise = self.teacher and self.teacher(simulator, start.seed)
        self.unpaired: list[list[Step]] = []
        self.paired = 0
        if self.has_hindsight:
            self.desired = copy.deepcopy(simulator.raw_observation[DESIRED])
            self.goal_rng = random_stream(start.seed, "other goals")
        episode.observation = self.memory.frame(self.state, first)

    def decide(self, episode: Episode, actor: Actor | None) -> None:
        """Choose an action, and step for as long as it is held. No actor plays the warm-up."""

        def explore(inputs: np.ndarray) -> np.ndarray:
            intended = advice = self.advice()
            if actor and not self.start.teacher_acts:
                episode.intended_actions.append(intended := actor(inputs))
            vector = (
                intended
                if self.is_noiseless and intended is not None
                else self.explorer.explore(intended)
            )
            if advice is not None:
                vector = vector.clip(advice - self.start.reach, advice + self.start.reach)
                episode.advice.append(advice)
            if math.isnan(np.dot(vector, vector)):
                source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
                raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
            episode.inputs.append(inputs.copy())
            episode.actions.append(vector)
            episode.rewards.append(0.0)
            self.unpaired += [[]] * self.has_hindsight
            return vector

        memory, state, actions = self.memory, self.state, self.simulator.actions
        vector = memory.advance(state, self.observation, explore)
        action = actions.best(vector) if self.is_noiseless else self.explorer.action(vector)
        if memory.sees_action and isinstance(actions, DiscreteActions):  # the roulette may pick any
            memory.held(state)[:] = actions.vector_of(action)
        self.step(episode, action)
        while not episode.ended and memory.is_holding(state):
            memory.advance(state, self.observation, explore)
            self.advice()  # a controller may keep a state
            self.step(episode, action)
        episode.observation = memory.frame(state, self.observation)
        if self.bounded:
            episode.measures.append(self.simulator.metrics.take_recent(self.bounded))
        episode.mark()
        if episode.ended:
            episode.metrics = self.simulator.metrics.reduced()
        if episode.ended or len(self.unpaired) >= PAIRED_TOGETHER:
            self.pair_with_goals(episode)

    def advice(self) -> np.ndarray | None:
        if not self.advise:
            return None
        wanted = self.simulator.actions.vector_of(self.advise(self.observation))
        return self.memory.choice_for(self.state, wanted).clip(-1, 1)

    def pair_with_goals(self, episode: Episode) -> None:
        if decisions := self.unpaired:
            goals = draw_other_goals(
                decisions, GoalReward(self.simulator.env), self.clipped, self.goal_rng
            )
            episode.other_goals.append((self.paired, goals))
            self.paired, self.unpaired = self.paired + len(decisions), []

    def step(self, episode: Episode, action: Any) -> None:
        # A copy, since an environment may change its action in place.
        outcome = self.simulator.step(action.copy())
        self.observation, reward, episode.terminated, episode.ended = outcome
        episode.step_rewards.append(reward)
        episode.rewards[-1] += self.clipped(reward)
        episode.recording.add(action, outcome)
        if self.has_hindsight:
            seen = self.simulator.raw_observation, self.simulator.info, reward, episode.terminated
            self.unpaired[-1].append(step := step_of(self.desired, *seen))
            self.desired = step.desired
        episode.is_capped = self.simulator.is_capped
