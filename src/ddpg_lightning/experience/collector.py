"""Plays the training episodes, a round at a time. In our own process a round is one episode."""

import itertools
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ddpg_lightning.config.schema import EnvConfig, NoiseConfig
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.envs.simulator import LONGEST_EPISODE
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.experience.acting import Acting, Rules, Start
from ddpg_lightning.experience.cloning import Cloning
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.failures import Failures
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.seeds import EpisodeSeeds
from ddpg_lightning.experience.stopwatch import Stopwatch
from ddpg_lightning.policy.operations import numpy_actor
from ddpg_lightning.storage.part_state import restored, state_of

log = logging.getLogger(__name__)

# With no time limit. It doubles each time that it is hit, so a long episode is soon seen whole.
FIRST_CAP = 10_000
# An episode may run on for this long past a budget. Ordinary ones end within it, so a run that is
# given more budget later matches a longer one.
OVERRUN_STEPS = 2000
# Bounds are on the actor without noise, and training may not read the evaluations.
NOISELESS_EVERY = 3
COUNTS = ("episodes", "unfinished", "steps", "cap")


class Turn(NamedTuple):
    """One stretch of playing, with a fixed policy."""

    learner: Learner
    until_step: float
    most_steps: int  # of each episode
    acts_from: float  # the step at which the warm-up ends
    is_over_budget: Callable[[], bool]
    tick: Callable[[], None]  # called often, between steps


class Collector:
    continues_episodes = True  # whether the steps of one episode come with no others between

    def __init__(
        self,
        pool: Pool,
        simulator: Description,
        env: EnvConfig,
        seed: int,
        noise: NoiseConfig,
        rules: Rules,
        cloning: Cloning | None,
    ) -> None:
        self.pool, self.simulator, self.env, self.seed = pool, simulator, env, seed
        self.rules, self.cloning, self.seeds = rules, cloning, EpisodeSeeds(seed)
        self.memory, self.clipped = rules.memory, rules.clipped
        self.failures, self.stepping = Failures(env.max_failures), Stopwatch()
        self.recording: EpisodeRecording | None = None  # of the latest whole episode
        self.explorer = Explorer(noise, simulator.actions, random_stream(seed, "exploration"))
        self.episodes = self.steps = 0  # an episode counts once it is begun
        self.failed = self.unfinished = 0  # these gave their numbers back
        self.cap = FIRST_CAP
        self.round: list[Episode] = []
        self.starts: dict[Episode, Start] = {}  # of those not yet reset

    @property
    def open_episodes(self) -> list[Episode]:
        return [episode for episode in self.round if not episode.ended]

    @property
    def teacher_acts(self) -> bool:
        return bool(self.cloning and self.cloning.is_leading)

    def numbered_round(self) -> list[tuple[int, int, Episode]]:
        """Returns the ended episodes, with the run's counts as if they had been played in turn."""
        ended = [episode for episode in self.round if episode.ended]
        lengths = [episode.length for episode in ended]
        first, steps = self.episodes - len(self.round) + 1, self.steps - sum(lengths)
        totals = itertools.accumulate(lengths)
        return [(first + i, steps + total, ended[i]) for i, total in enumerate(totals)]

    def begin_round(self, values: Hyperparameters, has_learned: bool, has_goals: bool) -> None:
        self.round, self.starts, self.overrun = [], {}, 0
        reach = self.cloning.reach if self.cloning else math.inf
        tests_bounds = has_learned and bool(self.rules.bounded) and not self.teacher_acts
        for _ in range(self.pool.size):
            seed = self.seeds.training(self.episodes + self.failed + self.unfinished)
            self.episodes += 1
            self.round.append(episode := Episode(seed))
            episode.is_noiseless = tests_bounds and self.episodes % NOISELESS_EVERY == 0
            modes = episode.is_noiseless, self.teacher_acts, has_goals
            self.starts[episode] = Start(seed, self.episodes, self.cap, values, *modes, reach)

    def play(self, turn: Turn) -> list[SimulatorError]:
        """Gives the errors of the episodes that failed, which have left the round."""
        (episode,), simulator = self.round, self.pool.held["training"]
        actor, repeat = turn.learner.online_actor(), self.memory.config.action_repeat
        sigmas = turn.learner.sigma_operations()
        self.explorer.sigma_network = numpy_actor(sigmas) if sigmas else None
        until_step = min(turn.until_step, self.steps + turn.most_steps)
        earlier = self.steps - episode.length
        try:
            if start := self.starts.pop(episode, None):
                self.acting = Acting(simulator, self.explorer, self.rules)
                self.acting.begin(episode, start)
            with simulator.folder:
                while not episode.ended and self.steps < until_step:
                    turn.tick()
                    self.overrun += repeat * turn.is_over_budget()
                    self.acting.decide(episode, actor if self.steps >= turn.acts_from else None)
                    self.steps = earlier + episode.length
                    if self.overrun >= OVERRUN_STEPS:
                        episode.ended, episode.metrics = True, simulator.metrics.reduced()
        except SimulatorError as error:
            self.drop(episode)
            return [error]
        return []

    def drop(self, episode: Episode) -> None:
        """Removes a failed episode. A later one takes its number, on a new seed."""
        self.round.remove(episode)
        self.steps -= episode.whole[1] - episode.steps_stored
        self.episodes, self.failed = self.episodes - 1, self.failed + 1

    def raise_cap(self) -> None:
        if self.cap == FIRST_CAP:
            log.warning(
                "%s declares no time limit, and training episode %d has not ended after %s steps. "
                "It is cut there and bootstrapped, and each cut doubles that limit. If "
                "they never end, set env.max_episode_steps.",
                *(self.env.id, self.episodes, f"{self.cap:,}"),
            )
        self.cap = min(2 * self.cap, LONGEST_EPISODE)

    def state_dict(self) -> dict[str, Any]:
        """Returns the state to resume from, which leaves out the episodes under way."""
        counts = {name: getattr(self, name) for name in COUNTS}
        counts["episodes"] -= len(self.open_episodes)
        counts["unfinished"] += len(self.open_episodes)
        return counts | {"failures": self.failed, "explorer": self.explorer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in COUNTS if name in state})
        self.failed = self.failures.counts["training"] = state.get("failures", 0)
        self.explorer.load_state_dict(state["explorer"])

    def snapshot(self) -> dict[str, Any]:
        """Returns the collector's entries of the dataset's checkpoint."""
        return {
            "collector": self.state_dict(),
            "guide": self.cloning and self.cloning.state_dict(),
            "integral_bounds": self.memory.integral_bounds.tolist(),
            "recording": state_of(self.recording),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.load_state_dict(state["collector"])
        if self.cloning and state.get("guide"):
            self.cloning.load_state_dict(state["guide"])
        else:  # a run that began without imitation goes on so
            self.cloning, self.rules = None, self.rules._replace(teacher=None)
        self.memory.integral_bounds[:] = state.get("integral_bounds", [])
        self.recording = state["recording"] and EpisodeRecording(**restored(state["recording"]))
