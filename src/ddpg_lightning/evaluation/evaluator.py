"""Scores the policies of a run on one instance, beside its baseline if it has one."""

import operator
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.envs.simulator import LONGEST_EPISODE, Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.players import REPLAYED_STEPS, Player, Watch
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.solve_test import SCREENING, SolveTest, clear_lead
from ddpg_lightning.policy.policy import Policy


@dataclass
class Trial:
    """One policy's episodes, and whether it needs more."""

    threshold: float | str | None
    test: SolveTest | None
    scoring_episodes: int
    merit_to_beat: float
    agent: Score = field(default_factory=Score)
    baseline: Score = field(default_factory=Score)  # empty where there is none

    @property
    def merits(self) -> list[float]:
        """What ranks policies: the return, or the lead where the goal is to beat the baseline."""
        if self.threshold == "baseline":
            return list(map(operator.sub, self.agent.returns, self.baseline.returns))
        return self.agent.returns

    @property
    def merit(self) -> float:
        return statistics.fmean(self.merits)

    @property
    def is_cut_short(self) -> bool:
        return bool(self.agent.cut_short or self.baseline.cut_short)

    @property
    def is_partial(self) -> bool:
        """Cut short by the clock, so its score compares with no other."""
        return (
            self.is_cut_short and max(self.agent.lengths + self.baseline.lengths) < LONGEST_EPISODE
        )

    @property
    def solves(self) -> bool:
        return self.test is not None and self.test.is_passed and not self.is_cut_short

    @property
    def is_testing(self) -> bool:
        return self.test is not None and self.test.is_open and not self.is_cut_short

    @property
    def is_scoring(self) -> bool:
        """A policy that may be the best plays on, so that luck in a few does not crown it."""
        played = self.agent.episodes
        is_screened_out = self.test and played >= SCREENING[0] and self.merit <= self.merit_to_beat
        return played < self.scoring_episodes and not is_screened_out and not self.is_cut_short

    def update_test(self) -> None:
        if self.test and self.test.is_open:
            goal = self.threshold
            number = goal if isinstance(goal, int | float) else clear_lead(self.baseline.returns)
            self.test.update(self.merits, number)


class Evaluator:
    def __init__(
        self, env: EnvConfig, baseline: str | None, training: Simulator, policy: Policy
    ) -> None:
        """A wrong environment or baseline shows here, before a run starts."""
        self.env, self.baseline = env, baseline_player(baseline, env) if baseline else None
        try:
            self.simulator = Simulator(env, around=training if env.single_instance else None)
        except InputError as error:
            is_held_out = env.kwargs != training.config.kwargs
            raise InputError("with evaluation.env.kwargs: " * is_held_out + str(error)) from None
        with self.simulator.closed_on_error():
            if misfit := policy.misfit(self.simulator.observations, self.simulator.actions):
                raise InputError(f"training's {misfit} in the instance that evaluates")
            if self.baseline:
                self.baselines_simulator = self.baseline.simulator(around=self.simulator)
                self.baseline.begin(self.baselines_simulator, 0)
        self.first: Recording | None = None
        self.seed = 0  # of the latest episode begun

    def play_next(self, player: Player, trial: Trial, seeds: Iterator[int], watch: Watch) -> None:
        self.seed = seed = next(seeds)
        recording = None if self.first else Recording(seed, REPLAYED_STEPS)
        turns = [(player, self.simulator, trial.agent, recording)]
        if self.baseline:
            # In a fixed order, each would get its own half of a cycle of scenarios.
            place = np.random.default_rng(seed).integers(2)
            turns.insert(place, (self.baseline, self.baselines_simulator, trial.baseline, None))
        for each, simulator, score, kept in turns:
            each.play_episode(simulator, seed, score, watch, kept)
        self.first = self.first or recording
        trial.update_test()

    def seeds_repeat(self) -> bool:
        return self.first is None or self.first.repeats(self.simulator)
