"""Plays an audit's episodes, here or on workers, within a budget of steps."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.audit.conditions import Condition
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.evaluation.players import Player, PolicyPlayer
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.trace import row_of, row_parts

ROLE, AGENT, BASELINE, RANDOM = "audit", "agent", "baseline", "random"
INPUTS_KEPT = 16  # at least, of an episode that has so many

Row = list[tuple[str, Any]]


class OutOfSteps(Exception):
    pass


class PlayedCase(NamedTuple):
    score: Score  # empty if the episode failed, or the budget cut it off
    steps: int
    rows: Sequence[Row] = ()  # of its trace
    inputs: Sequence[np.ndarray] = ()  # some of the actor's, evenly spaced
    description: Description | None = None
    widths: Sequence[int] = ()  # of a row's observation, action, reward and metrics


class Case(NamedTuple):
    who: str
    seed: int
    condition: Condition = Condition()
    is_traced: bool = False


@dataclass
class WatchedActor:
    """An actor that keeps some of its inputs."""

    actor: Callable[[np.ndarray], np.ndarray]
    kept: list[np.ndarray] = dataclasses.field(default_factory=list)
    calls: int = 0
    stride: int = 1

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if len(self.kept) == 2 * INPUTS_KEPT:
            self.kept, self.stride = self.kept[::2], 2 * self.stride
        if self.calls % self.stride == 0:
            self.kept.append(inputs.copy())
        self.calls += 1
        return self.actor(inputs)


@dataclass(frozen=True)
class PlayCase:
    """A job. Its process holds one instance at a time, which no other player has used."""

    player: Player
    case: Case
    most_steps: int
    new_metrics: Sequence[str]

    def __call__(self, held: Held) -> PlayedCase:
        player, (who, seed, _, is_traced), sampler = self.player, self.case, None
        if held.get("instance") != (instance := (who, player.env, is_traced)):
            held.drop("instance", ROLE)
            seed_generators(seed)  # a constructor may draw from them
            held[ROLE], held["instance"] = player.simulator(is_traced=is_traced), instance
        if isinstance(player, PolicyPlayer):
            player = dataclasses.replace(
                player, actor=(sampler := WatchedActor(player.policy.vectors))
            )
        simulator, score, rows = held[ROLE], Score(), []

        def watch(simulator: Simulator, outcome: Outcome) -> None:
            if is_traced:
                rows.append(row_of(simulator, outcome))
            if simulator.steps >= self.most_steps and not outcome.ends:
                raise OutOfSteps

        try:
            player.play_episode(simulator, seed, score, watch, notes_range=who == AGENT)
        except OutOfSteps:
            return PlayedCase(score, simulator.steps)
        refuse_unseen(self.new_metrics, simulator.metrics)
        description = simulator.description() if is_traced else None
        widths = list(map(len, row_parts(simulator))) if is_traced else []
        inputs = sampler.kept if sampler else []
        return PlayedCase(score, simulator.steps, rows, inputs, description, widths)


class AuditBudget:
    """Plays what the steps allow. Results do not depend on the number of workers."""

    def __init__(
        self,
        pool: Pool,
        players: dict[str, Player],
        steps: int,
        report: Callable[[str, int], None],
    ) -> None:
        self.pool, self.players, self.steps, self.report = pool, players, steps, report
        self.compared = [who for who in players if who != RANDOM]
        self.spent = self.cut_off = 0
        self.lengths: list[int] = []  # of the episodes under the run's own conditions
        self.begin("", steps)

    def begin(self, stage: str, steps: float) -> None:
        """Starts a stage, which may take this many of the steps that are left."""
        self.stage, self.until = stage, min(self.steps, self.spent + int(steps))

    @property
    def left(self) -> int:
        return self.steps - self.spent

    @property
    def length(self) -> float:
        """Returns the expected length of an episode."""
        return statistics.fmean(self.lengths or [1])

    def affords(self) -> int:
        """Returns how many more episodes this stage can afford."""
        return max(0, math.floor((self.until - self.spent) / self.length))

    def play(self, cases: Sequence[Case], new_metrics: Sequence[str] = ()) -> list[PlayedCase]:
        """Plays the cases. It may overrun the stage's budget, but never the whole audit's."""
        results: list[PlayedCase] = []
        while len(results) < len(cases) and self.left:
            count = self.left // (2 * max(self.lengths)) if self.lengths else 1
            batch = cases[len(results) :][: max(1, count)]
            most, size = self.left // len(batch), 2 * self.pool.size
            jobs = [PlayCase(self.player(case), case, most, new_metrics) for case in batch]
            for first in range(0, len(jobs), size):
                played = self.pool.run(jobs[first : first + size])
                results += map(self.counted, jobs[first:], played)
                self.report(self.stage, self.spent)
        return results + [PlayedCase(Score(), 0)] * (len(cases) - len(results))

    def player(self, case: Case) -> Player:
        player = self.players[case.who]
        return dataclasses.replace(player, env=case.condition.applied_to(player.env))

    def counted(self, job: PlayCase, played: PlayedCase | SimulatorError) -> PlayedCase:
        """Charges an episode to the budget. A failed one is charged the usual length."""
        if isinstance(played, SimulatorError):
            failure = Score(failures={job.case.seed: str(played)}, last_error=played)
            played = PlayedCase(failure, min(job.most_steps, math.ceil(self.length)))
        elif not played.score.returns:
            self.cut_off += 1
        elif job.case.condition == Condition():
            self.lengths.append(played.steps)
        self.spent += played.steps
        return played

    def score(self, who: str, seeds: Sequence[int], condition: Condition) -> Score:
        return joined(self.play([Case(who, seed, condition) for seed in seeds]))


def joined(episodes: Sequence[PlayedCase]) -> Score:
    score = Score()
    for each in episodes:
        if each.score.returns:
            score.extend(each.score)
        score.failures |= each.score.failures
        score.last_error = each.score.last_error or score.last_error
    return score


def description_in(episodes: Sequence[PlayedCase]) -> Description:
    """Returns the simulator's description, from the first whole traced episode."""
    return next(each.description for each in episodes if each.description)


def tried(score: Score) -> int:
    """The episodes that the budget let end, well or in a failure."""
    return score.episodes + len(score.failures)
