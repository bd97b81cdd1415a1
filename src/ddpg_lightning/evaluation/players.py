"""Who can play an evaluation: a policy, the user's controller, or chance."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import InputError, RunError
from ddpg_lightning.evaluation.guarding import Fallback, Guarding
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.policy.familiar import thinned
from ddpg_lightning.policy.operations import Actor
from ddpg_lightning.policy.policy import Policy

# Of an episode, played again to see whether its seed repeats it.
REPLAYED_STEPS = 500
MOST_NUMBERS_HELD = 500_000

Act = Callable[[np.ndarray], Any]  # from a flat observation to the environment's action
Watch = Callable[[Simulator, Outcome], None]


@dataclass
class Player(ABC):
    env: EnvConfig

    @abstractmethod
    def begin(self, simulator: Simulator, seed: int) -> Act:
        """Returns the function that picks its actions in a new episode."""

    def simulator(self, **how: Any) -> Simulator:
        return Simulator(self.env, for_controller=True, **how)

    def is_unfamiliar(self, observation: np.ndarray) -> bool:
        return False

    def play_episode(
        self,
        simulator: Simulator,
        seed: int,
        score: Score,
        watch: Watch | None = None,
        recording: EpisodeRecording | None = None,
        notes_range: bool = False,
        keeps_observations: bool = False,
    ) -> None:
        """Add one whole episode to `score`. `watch` sees each step, once it is taken."""
        total, unfamiliar, ends = 0.0, 0, False
        with simulator.playing(seed, f"the evaluation episode with seed {seed}") as observation:
            act = self.begin(simulator, seed)
            numbers = slice(count := simulator.observations.numbers)
            low, high = extremes = np.array([observation[numbers]] * 2)
            seen: list[np.ndarray] = []
            while not ends:
                if keeps_observations and count:
                    seen.append(observation[numbers].copy())
                    if len(seen) * count > MOST_NUMBERS_HELD:
                        seen = list(thinned(np.array(seen)))
                if notes_range:
                    np.minimum(low, observation[numbers], out=low)
                    np.maximum(high, observation[numbers], out=high)
                    unfamiliar += self.is_unfamiliar(observation)
                action = act(observation)
                observation, reward, _, ends = outcome = simulator.step(
                    simulator.actions.copied(action) if recording else action  # it may be changed
                )
                total += reward
                if recording:
                    recording.add(action, outcome)
                if watch:
                    watch(simulator, outcome)
        score.seeds.append(seed)
        score.returns.append(total)
        score.lengths.append(simulator.steps)
        score.metrics.append(simulator.metrics.reduced())
        score.ranges += [extremes] * notes_range
        score.unfamiliar += [unfamiliar] * notes_range
        score.observations += [thinned(np.array(seen))] if seen else []
        score.missing.append(simulator.metrics.missing())
        score.terminated.append(outcome.terminated)
        score.cut_short += simulator.is_capped
        score.declared_deterministic = simulator.config.deterministic
        score.reward_wrappers = simulator.make.wrap.reward_wrappers

    def play(self, seeds: Sequence[int], watch: Watch | None = None, **how: Any) -> Score:
        """Plays the seeds as a plain loop would: one after another, on one new instance."""
        seed_generators(seeds[0])
        score = Score()
        with contextlib.closing(self.simulator(**how)) as simulator:
            for seed in seeds:
                self.play_episode(simulator, seed, score, watch)
        return score


@dataclass
class PolicyPlayer(Player):
    policy: Policy
    owner: str = "the policy"
    actor: Actor | None = None  # a quicker form of `policy.vectors`
    fallback: Fallback | None = None  # of its guard

    def simulator(self, **how: Any) -> Simulator:
        env = replace(self.env, action_masks=bool(self.policy.mask))
        simulator = Simulator(env, guarding=Guarding.of(self.policy, self.fallback), **how)
        if misfit := self.policy.misfit(simulator.observations, simulator.actions):
            simulator.close()
            raise InputError(f"{self.owner}'s {misfit} in {self.env.id}")
        if self.policy.observations.mask_size:
            simulator.add_mask()
        return simulator

    def is_unfamiliar(self, observation: np.ndarray) -> bool:
        return not self.policy.distance(observation) <= 1

    def begin(self, simulator: Simulator, seed: int) -> Act:
        policy, actor = self.policy, self.actor or self.policy.vectors
        state = np.zeros(policy.state_size)
        if self.actor and policy.mask:
            actor = policy.mask.around(actor)

        unread = slice(policy.observations.numbers, simulator.observations.numbers)

        def act(observation: np.ndarray) -> Any:
            if unread.start < unread.stop:  # a teacher or a fallback may have had no mask
                observation = np.delete(observation, unread)
            if policy.state_size:
                vector = policy.memory.step(state, observation, actor)
            else:
                vector = actor(observation)
            if math.isnan(vector.dot(vector)):
                raise RunError(f"the policy's action is NaN, {simulator.place()}")
            return policy.actions.best(vector)

        is_enforced = simulator.guarding and simulator.guarding.rules == policy.config.guard
        if is_enforced or not (guarding := Guarding.of(policy, self.fallback)):
            return act
        guarded = guarding.begin(simulator, seed)  # as a teacher, say, on another's simulator
        return lambda observation: guarded(observation, act(observation))[0]


@dataclass
class ControllerPlayer(Player):
    make: ControllerMaker

    def begin(self, simulator: Simulator, seed: int) -> Act:
        controller = self.make(simulator.actions)
        return lambda _: controller(simulator.controllers_observation())


class RandomPlayer(Player):
    def begin(self, simulator: Simulator, seed: int) -> Act:
        # With the seed alone, it would draw the very numbers that the environment does.
        rng, actions = np.random.default_rng([seed, 1]), simulator.actions
        return lambda _: simulator.action_for(rng.uniform(-1, 1, actions.size))
