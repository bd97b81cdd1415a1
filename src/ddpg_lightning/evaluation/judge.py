"""Scores the policies of a run, beside its baseline if it has one."""

import operator
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ddpg_lightning.config.loading import evaluation_env
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.metrics import Figures, mean_figures
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import Entrant, baseline_entrant
from ddpg_lightning.evaluation.evaluator import MOST_SIDE_BY_SIDE, Arena, Played
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.solve_test import Goal, clear_lead, run_trial, spread
from ddpg_lightning.evaluation.video import try_filming
from ddpg_lightning.policy.policy import Policy

SCORING_EPISODES = 10
SCORING_STEPS = 100_000


@dataclass(frozen=True)
class Score:
    mean: float
    std: float
    episodes: int
    steps: int
    metrics: Figures

    @classmethod
    def of(cls, played: Played) -> "Score":
        returns, lengths, metrics = played
        mean = statistics.fmean(returns)
        return cls(mean, spread(returns), len(returns), sum(lengths), mean_figures(metrics))


@dataclass(frozen=True)
class Verdict:
    agent: Score
    baseline: Score | None
    merit: float
    """What ranks policies: the lead over the baseline where that is the goal, else the return."""
    solved: bool


class Judge:
    def __init__(self, config: Config, training: Simulator) -> None:
        threshold, env = config.stop.threshold, evaluation_env(config)
        self.env, self.video = env, config.evaluation.video
        self.threshold = training.threshold if threshold == "auto" else threshold
        self.scoring_episodes = config.evaluation.episodes or max(
            1, min(SCORING_EPISODES, SCORING_STEPS // training.time_limit)
        )
        lender = training if env.single_instance else None
        self.arena = Arena(
            lambda: Simulator(env, around=lender), 1 if lender else MOST_SIDE_BY_SIDE
        )
        self.baseline = baseline_entrant(config.baseline, env) if config.baseline else None
        self.baseline_arena = self.baseline and self.baseline.arena(around=lender)

    def try_arguments(self, policy: Policy) -> None:
        """Find a wrong held-out environment, renderer or baseline before a run starts."""
        if self.env.kwargs != policy.env.kwargs:
            self.try_held_out(policy)
        if self.video:
            try_filming(Entrant(PolicyPlayer(policy), self.env))
        if self.baseline and self.baseline_arena:
            self.baseline_arena.fill(1)
            self.baseline.player.begin(self.baseline_arena.simulators[0], 0)

    def try_held_out(self, policy: Policy) -> None:
        try:
            self.arena.fill(1)
        except InputError as error:
            raise InputError(f"with evaluation.env.kwargs: {error}") from None
        held_out = self.arena.simulators[0]
        if misfit := policy.misfit(held_out.observations, held_out.actions):
            raise InputError(f"training's {misfit} with evaluation.env.kwargs")

    def __call__(
        self, policy: Policy, seeds: Iterator[int], best: float, gives_up: Callable[[], bool]
    ) -> Verdict:
        ours, theirs = Played([], [], []), Played([], [], [])

        def play(count: int) -> list[float]:
            fresh = [next(seeds) for _ in range(count)]
            ours.extend(self.arena.play(PolicyPlayer(policy), fresh, gives_up))
            if self.baseline and self.baseline_arena:
                theirs.extend(self.baseline_arena.play(self.baseline.player, fresh, gives_up))
            if self.threshold == "baseline":
                return list(map(operator.sub, ours.returns[-count:], theirs.returns[-count:]))
            return ours.returns[-count:]

        def is_in_reach(scores: Sequence[float]) -> bool:
            if isinstance(self.threshold, float | int):
                return Goal(self.threshold).is_in_reach(scores)
            return clear_lead(theirs.returns).is_in_reach(scores)

        goal = None if self.threshold is None else is_in_reach
        merit, solved = run_trial(play, goal, best, self.scoring_episodes)
        return Verdict(Score.of(ours), Score.of(theirs) if self.baseline else None, merit, solved)

    def close(self) -> None:
        self.arena.close()
        if self.baseline_arena:
            self.baseline_arena.close()
