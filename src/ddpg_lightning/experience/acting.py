"""Plays training episodes on one simulator: the actor, the noise, and the record of each step."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.config.schema import ScalingConfig
from ddpg_lightning.envs.goals import DESIRED, GoalReward
from ddpg_lightning.envs.same_action import refuse_changed_actions
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import DiscreteActions
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import RunError
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.episodic_counts import EpisodicCounts
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.other_goals import GoalStep, draw_other_goals, step_of
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.policy.operations import Actor


@dataclass(frozen=True)
class RewardClip:
    lowest: float
    highest: float

    @classmethod
    def of(cls, config: ScalingConfig) -> "RewardClip":
        low, high = config.reward_min, config.reward_max
        return cls(-math.inf if low is None else low, math.inf if high is None else high)

    def __call__(self, reward: float) -> float:
        return min(max(reward, self.lowest), self.highest)


# From a simulator and an episode's seed, to a function from a flat observation to an action.
Teacher = Callable[[Simulator, int], Callable[[np.ndarray], Any]]
PAIRED_TOGETHER = 2000  # decisions


class Rules(NamedTuple):
    """What holds for all episodes."""

    memory: PolicyMemory
    clipped: RewardClip
    bounded: Sequence[str]  # the metric of each bound
    teacher: Teacher | None


class Start(NamedTuple):
    seed: int
    number: int
    cap: int  # stands in for a time limit
    hyperparameters: Hyperparameters
    is_noiseless: bool  # with no noise, to show how the actor keeps its bounds
    teacher_acts: bool
    has_goals: bool  # whether other goals are drawn, for hindsight
    reach: float  # of an action, from the teacher's


class Acting:
    def __init__(self, simulator: Simulator, explorer: Explorer, rules: Rules) -> None:
        self.simulator, self.explorer = simulator, explorer
        self.memory, self.clipped, self.bounded, self.teacher = rules

    def begin(self, episode: Episode, start: Start) -> None:
        simulator = self.simulator
        first = simulator.reset(start.seed, f"training episode {start.number:,}")
        if self.memory.config.max_move:  # at each episode, since a reset may build anew
            refuse_changed_actions(simulator.env, simulator.plant, "policy.max_move")
        simulator.cap = start.cap
        self.explorer.reset(start.hyperparameters)
        explores = self.explorer.uniform_share and not (start.is_noiseless or self.teacher)
        self.counts = EpisodicCounts.drawn(simulator, self.explorer.rng) if explores else None
        self.state, self.observation = np.zeros(self.memory.state_size), first
        self.start = start
        self.teach = self.teacher and self.teacher(simulator, start.seed)
        self.unpaired: list[list[GoalStep]] = []
        self.paired = 0
        if self.start.has_goals:
            self.desired = copy.deepcopy(simulator.raw_observation[DESIRED])
            self.goal_rng = random_stream(start.seed, "other goals")
        episode.observation = self.memory.frame(self.state, first)

    def decide(self, episode: Episode, actor: Actor | None) -> None:
        """Chooses an action, and steps for as long as it is held. No actor plays the warm-up."""
        memory, state, actions = self.memory, self.state, self.simulator.actions
        if memory.is_needed:
            explore = partial(self.explore, episode, actor)
            vector = memory.advance(state, self.observation, lambda inputs: explore(inputs.copy()))
        else:
            vector = self.explore(episode, actor, self.observation.astype(np.float64))
        allowed = mask.allowed(self.observation) if (mask := self.simulator.mask) else None
        is_noiseless = self.start.is_noiseless
        action = actions.best(vector) if is_noiseless else self.explorer.action(vector, allowed)
        if mask:  # the critics then learn of the choice itself
            episode.actions[-1] = actions.vector_of(action)
        if memory.sees_action and isinstance(actions, DiscreteActions):  # the roulette may pick any
            memory.held(state)[:] = actions.vector_of(action)
        action = self.step(episode, action)
        while memory.is_needed and not episode.ended and memory.is_holding(state):
            memory.advance(state, self.observation, explore)
            if self.teach:  # a controller may keep a state
                self.teach(self.observation)
            action = self.step(episode, action)
        if episode.ended and not episode.terminated:
            episode.rewards[-1] *= memory.last_decision_factor(episode.length)
        episode.observation = memory.frame(state, self.observation)
        if self.bounded:
            episode.measures.append(self.simulator.metrics.take_recent(self.bounded))
        episode.mark()
        if episode.ended:
            episode.metrics = self.simulator.metrics.reduced()
        if episode.ended or len(self.unpaired) >= PAIRED_TOGETHER:
            self.pair_with_goals(episode)

    def explore(self, episode: Episode, actor: Actor | None, inputs: np.ndarray) -> np.ndarray:
        """Gives the vector to act on, and records the decision."""
        start, intended, target = self.start, None, None
        if self.teach:
            wanted = self.simulator.actions.vector_of(self.teach(self.observation))
            intended = target = self.memory.choice_for(self.state, wanted).clip(-1, 1)
        if actor and not start.teacher_acts:
            episode.intended_actions.append(intended := actor(inputs))
            self.explorer.size_noise(inputs)
        if start.is_noiseless and intended is not None:
            vector = intended
        elif intended is not None and self.memory.limits_choices:
            vector = self.explorer.explore_within(intended, *self.memory.allowed_choices(inputs))
        else:
            vector = self.explorer.explore(intended)
        if target is not None:
            vector = vector.clip(target - start.reach, target + start.reach)
            episode.imitation_targets.append(target)
        if self.simulator.mask:
            vector = self.simulator.mask.masked(self.observation, vector)
        if math.isnan(vector.dot(vector)):
            source = "actor" if intended is not None and np.isnan(intended).any() else "noise"
            raise RunError(f"the {source}'s output is NaN, {self.simulator.place()}")
        if self.counts:
            vector = self.counts.least_played(inputs, vector)
        episode.inputs.append(inputs)
        episode.actions.append(vector)
        episode.rewards.append(0.0)
        if start.has_goals:
            self.unpaired.append([])
        return vector

    def pair_with_goals(self, episode: Episode) -> None:
        if decisions := self.unpaired:
            goals = draw_other_goals(
                decisions, GoalReward(self.simulator.env), self.clipped, self.goal_rng
            )
            episode.other_goals.append((self.paired, goals))
            self.paired, self.unpaired = self.paired + len(decisions), []

    def step(self, episode: Episode, action: Any) -> Any:
        """Gives the action to hold from here on. The simulator applies any guard by itself."""
        held = self.memory.hold_limited(self.state, self.observation, action)
        # A copy, since an environment may change its action in place.
        outcome = self.simulator.step(self.simulator.actions.copied(action))
        self.observation, reward, episode.terminated, episode.ended = outcome
        episode.step_rewards.append(reward)
        if self.counts and (reward >= 0 or reward != episode.step_rewards[0]):
            self.counts = None  # a cycle is surely wasted only while each step costs the same
        episode.rewards[-1] += self.clipped(reward)
        episode.recording.add(action, outcome)
        if self.start.has_goals:
            seen = self.simulator.raw_observation, self.simulator.info, reward, episode.terminated
            self.unpaired[-1].append(step := step_of(self.desired, *seen))
            self.desired = step.desired
        episode.is_capped = self.simulator.is_capped
        return held
