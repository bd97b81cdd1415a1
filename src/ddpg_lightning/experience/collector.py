"""Plays the training episodes, a round at a time. In our own process a round is one episode."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ddpg_lightning.config.schema import NoiseConfig, ScalingConfig
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.envs.simulator import LONGEST_EPISODE, Description
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.experience.acting import Acting, RewardClip, Rules, Start, Teacher
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.guide import Guide
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.seeds import EpisodeSeeds
from ddpg_lightning.policy.memory import Memory

log = logging.getLogger(__name__)

# With no time limit. It doubles each time that it is hit, so a long episode is soon seen whole.
FIRST_CAP = 10_000
# An episode may run on for this long past a budget. Ordinary ones end within it, so a run that is
# given more budget later matches a longer one.
OVERRUN_STEPS = 2000
# Bounds are on the actor without noise, and training may not read the evaluations.
NOISELESS_EVERY = 3
COUNTS = ("episodes", "failures", "unfinished", "steps", "cap")


class Turn(NamedTuple):
    """One stretch of playing, with a fixed policy."""

    agent: Learner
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
        seed: int,
        noise: NoiseConfig,
        memory: Memory,
        scaling: ScalingConfig,
        bounded: Sequence[str],
        teacher: Teacher | None,
        has_hindsight: bool,
    ) -> None:
        self.pool, self.memory, self.seeds = pool, memory, EpisodeSeeds(seed)
        self.clipped = RewardClip(
            -math.inf if scaling.reward_min is None else scaling.reward_min,
            math.inf if scaling.reward_max is None else scaling.reward_max,
        )
        self.rules = Rules(memory, self.clipped, bounded, teacher, has_hindsight)
        self.explorer = Explorer(noise, simulator.actions, random_stream(seed, "exploration"))
        self.episodes = self.steps = 0  # an episode counts once it is begun
        self.failures = self.unfinished = 0  # these gave their numbers back
        self.cap = FIRST_CAP
        self.round: list[Episode] = []
        self.starts: dict[Episode, Start] = {}  # of those not yet reset

    @property
    def open_episodes(self) -> list[Episode]:
        return [episode for episode in self.round if not episode.ended]

    def begin_round(self, values: Hyperparameters, has_learned: bool, guide: Guide | None) -> None:
        self.round, self.starts, self.overrun = [], {}, 0
        teacher_acts, reach = (guide.is_leading, guide.reach) if guide else (False, math.inf)
        for _ in range(self.pool.size):
            seed = self.seeds.training(self.episodes + self.failures + self.unfinished)
            self.episodes += 1
            self.round.append(episode := Episode(seed))
            episode.is_noiseless = (
                has_learned
                and not teacher_acts
                and bool(self.rules.bounded)
                and self.episodes % NOISELESS_EVERY == 0
            )
            self.starts[episode] = Start(
                seed, self.episodes, self.cap, values, episode.is_noiseless, teacher_acts, reach
            )

    def play(self, turn: Turn) -> list[SimulatorError]:
        """Gives the errors of the episodes that failed, which have left the round."""
        (episode,), simulator = self.round, self.pool.held["training"]
        actor, until_step = (
            turn.agent.online_actor(),
            min(turn.until_step, self.steps + turn.most_steps),
        )
        earlier = self.steps - episode.length
        try:
            if start := self.starts.pop(episode, None):
                self.acting = Acting(simulator, self.explorer, self.rules)
                self.acting.begin(episode, start)
            with simulator.folder:
                while not episode.ended and self.steps < until_step:
                    turn.tick()
                    self.overrun += self.memory.config.action_repeat * turn.is_over_budget()
                    self.acting.decide(episode, actor if self.steps >= turn.acts_from else None)
                    self.steps = earlier + episode.length
                    if self.overrun >= OVERRUN_STEPS:
                        episode.ended, episode.metrics = True, simulator.metrics.reduced()
        except SimulatorError as error:
            self.drop(episode)
            return [error]
        return []

    def drop(self, episode: Episode) -> None:
        """It failed. A later one takes its number, on a new seed."""
        self.round.remove(episode)
        self.steps -= episode.whole[1] - episode.steps_stored
        self.episodes, self.failures = self.episodes - 1, self.failures + 1

    def raise_cap(self, name: str) -> None:
        if self.cap == FIRST_CAP:
            log.warning(
                "%s declares no time limit, and training episode %d has not ended after %s steps. "
                "It bootstraps there, and each that is cut lets the next run twice as long. If "
                "they never end, set env.max_episode_steps.",
                *(name, self.episodes, f"{self.cap:,}"),
            )
        self.cap = min(2 * self.cap, LONGEST_EPISODE)

    def state_dict(self) -> dict[str, Any]:
        """As it will be on resuming, when the episodes under way are gone."""
        counts = {name: getattr(self, name) for name in COUNTS}
        counts["episodes"] -= len(self.open_episodes)
        counts["unfinished"] += len(self.open_episodes)
        return counts | {"explorer": self.explorer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in COUNTS if name in state})
        self.explorer.load_state_dict(state["explorer"])
