"""Scores the target actor now and then, and keeps the best one."""

import contextlib
import dataclasses
import itertools
import logging
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.backends.choosing import quickest_actor
from ddpg_lightning.agent.base import Agent
from ddpg_lightning.agent.hooks import announce, find
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.signals import GracefulStop
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import generators_kept
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.evaluation.evaluator import Evaluator, baseline_episodes
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.evaluation.jobs import cut_if_endless
from ddpg_lightning.evaluation.players import PolicyPlayer, Watch
from ddpg_lightning.evaluation.schedule import SHARE, Schedule
from ddpg_lightning.evaluation.solve_test import SCREENING, SolveTest
from ddpg_lightning.evaluation.trial import Trial
from ddpg_lightning.policy.file import policy_from_bytes, policy_to_bytes
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import bytes_to_tensor, tensor_to_bytes

log = logging.getLogger(__name__)

SCORING_EPISODES, SCORING_STEPS = 10, 100_000
OVERRUN_SECONDS, PATIENCE_STEPS = 10, 100_000
# Evaluations off the schedule take their seeds from here on, which the others never reach.
SPARE_SEEDS = 2**27
MONITORED = "eval/return"
NO_REPEATS = (
    "A seed does not repeat its episode on this simulator, so policies are compared on different "
    "episodes, and a run may not repeat or resume exactly. Draw from self.np_random, or set "
    "env.rebuild=true."
)


class Abandoned(Exception):
    """A signal came during an evaluation."""


class Evaluation(pl.Callback):
    """It calls `on_evaluation(trainer, agent, trial, is_best)` on each callback that has it."""

    def __init__(
        self,
        env: str | Callable[..., Any] | EnvConfig | None = None,
        *,
        episodes: int | None = None,
        every_steps: int | None = None,
        baseline: Any = None,
    ) -> None:
        self.env = env if isinstance(env, EnvConfig | None) else EnvConfig(named(env))
        self.episodes, self.baseline = episodes, named(baseline)
        self.schedule, self.history = (
            Schedule(every_steps, 1 if every_steps else math.inf),
            History(),
        )
        self.best_file: bytes | None = None
        self.evaluator: Evaluator | None = None
        self.failure: Exception | None = None

    @property
    def best_policy(self) -> Policy | None:
        return policy_from_bytes(self.best_file, "the best policy") if self.best_file else None

    def open(self, agent: Agent) -> Evaluator:
        if self.evaluator is None:
            dataset, env = agent.dataset, self.env or agent.dataset.env
            with apart_from_training():
                policy = agent.target_policy()
                self.evaluator = Evaluator(dataset.pool, env, self.baseline, policy, dataset.seed)
        return self.evaluator

    def close(self) -> None:
        if self.evaluator:
            self.evaluator.close()
            self.evaluator = None

    def setup(self, trainer: pl.Trainer, agent: Any, stage: str) -> None:
        self.goal = find(trainer, ThresholdStop) or ThresholdStop(None)
        self.budget, self.signals = find(trainer, BudgetStop), find(trainer, GracefulStop)
        if self.goal.threshold == "baseline" and not self.baseline:
            raise InputError("ThresholdStop('baseline') needs Evaluation(baseline=...)")
        self.failure, self.dataset = None, agent.dataset
        self.open(agent)

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        agent.dataset.failures.counts["evaluation"] = len(self.history.failed_seeds)
        # One may have been cut off just before the checkpoint.
        dataset = agent.dataset
        if (
            dataset.episodes
            and dataset.steps >= self.schedule.due_at_step
            and not dataset.teacher_acts
        ):
            self.evaluate(trainer, agent, is_due=True)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        is_watched = any(getattr(each, "monitor", None) == MONITORED for each in trainer.callbacks)  # type: ignore[attr-defined]
        if (
            agent.dataset.teacher_acts and not is_watched
        ):  # the actor is not yet the controller's copy
            return
        schedule, goal = self.schedule, self.goal.threshold
        promising = goal if isinstance(goal, int | float) else schedule.promising_return
        is_promising = any(episode.total_reward >= promising for episode in agent.dataset.round)
        schedule.consider(
            agent.dataset.steps, self.cost_of_a_seed(), self.scoring_range(), is_promising
        )
        if is_watched:
            schedule.keep_fresh(self.history.last_at_step)
        if agent.dataset.steps >= schedule.due_at_step:
            self.evaluate(trainer, agent, is_due=True)
        if self.history.last_return is not None:
            agent.log_for_monitors(MONITORED, self.history.last_return)

    def cost_of_a_seed(self) -> float:
        """In steps, as far as the latest episodes foretell."""
        length = statistics.fmean([episode.length for episode in self.dataset.round] or [1])
        plays_baseline = bool(self.baseline) and not self.history.baseline_episodes
        return max(length, self.schedule.episode_steps) * (1 + plays_baseline)

    def scoring_range(self) -> tuple[int, int]:
        """The fewest and the most episodes that score a policy. Mere ranking keeps to one count."""
        assert self.evaluator
        length = self.evaluator.time_limit or self.history.longest_episode
        length = length or max((episode.length for episode in self.dataset.round), default=1)
        most = max(1, min(SCORING_EPISODES, SCORING_STEPS // length))
        workers = self.evaluator.pool.size
        most = self.episodes or most - most % workers or most  # so that none stands idle
        is_fixed = self.episodes or self.goal.threshold is None
        return most if is_fixed else min(most, SCREENING[0]), most

    def on_train_end(self, trainer: pl.Trainer, agent: Any) -> None:
        if agent.dataset.episodes and self.history.last_at_step != agent.dataset.steps:
            self.evaluate(trainer, agent, is_due=False)

    def on_fit_end(self, trainer: pl.Trainer, agent: Any) -> None:
        self.close()
        if self.failure:  # only now, when the run is saved
            raise self.failure

    def on_exception(self, trainer: pl.Trainer, agent: Any, exception: BaseException) -> None:
        self.close()

    def evaluate(self, trainer: pl.Trainer, agent: Agent, is_due: bool) -> None:
        if self.goal.solved or self.failure:
            return
        history, policy = self.history, agent.target_policy()
        try:
            with apart_from_training():
                is_stale = not is_due or history.episodes >= 2 * history.best_scored_at
                is_thin = (
                    history.best_episodes < self.scoring_range()[1]
                    and not history.best_is_deterministic
                )
                if (history.seeds_repeat is False and is_stale) or (is_thin and not is_due):
                    self.score_best_again(agent, is_due)
                trial = self.play(agent, policy, is_due, self.goal.next_test())
                if trial.is_given_up:
                    log.warning("%d episodes failed, so this policy gets no score.", trial.failures)
                    self.postpone(is_due)
                    return
                is_best = self.record(trial, policy, agent.dataset.steps, is_due)
                announce(trainer, "on_evaluation", trial, is_best)
        except Abandoned:  # resuming plays it, if no episode comes between
            trainer.should_stop = True
        except (SimulatorError, InputError) as error:
            self.failure, trainer.should_stop = error, True
            self.postpone(is_due)

    def postpone(self, is_due: bool) -> None:
        if is_due:
            self.schedule.postpone(self.dataset.steps, self.cost_of_a_seed())

    def play(self, agent: Agent, policy: Policy, is_due: bool, test: SolveTest | None) -> Trial:
        evaluator, history, schedule = self.open(agent), self.history, self.schedule
        threshold, is_budgeted = self.goal.threshold, is_due and not schedule.every_steps
        first = schedule.seeds_used if is_due else SPARE_SEEDS + history.episodes
        # Solving needs fresh seeds. Mere ranking is fairer on the same ones each time.
        self.indices = itertools.count(0 if threshold is None else first)
        every_seed = map(agent.dataset.collector.seeds.evaluation, self.indices)
        seeds = (seed for seed in every_seed if seed not in history.failed_seeds)
        to_beat = schedule.to_beat if is_due else history.best_rank(threshold)
        trial = Trial(threshold, test, self.scoring_range()[1], to_beat, agent.dataset.bounds)
        trial.stops_after_one = bool(is_budgeted and test and not schedule.is_promising)
        trial.known_deterministic = schedule.is_deterministic
        player, watch = self.player_and_watch(policy)
        while trial.is_scoring or (trial.is_testing and not self.is_overdue()):
            count = min(
                trial.episodes_wanted, 1 if history.seeds_repeat is False else evaluator.pool.size
            )
            batch, known = list(itertools.islice(seeds, count)), history.baseline_episodes
            played = evaluator.play(player, trial, batch, known, watch, self.heed_signals)
            self.meet(evaluator.add(trial, played, known, self.may_use_several))
            if trial.agent.returns:
                self.after_episodes(trial, is_budgeted)
        history.count(trial)
        self.check_repeating()
        if history.seeds_repeat and is_due and not trial.is_given_up:
            history.baseline_episodes |= baseline_episodes(trial, seeds_recur=threshold is None)
        return trial

    def after_episodes(self, trial: Trial, is_budgeted: bool) -> None:
        history = self.history
        if not trial.is_cut_short:
            history.longest_episode = max(history.longest_episode, *trial.agent.lengths)
        fewest, trial.scoring_episodes = self.scoring_range()
        if is_budgeted and not trial.is_testing:
            cost = trial.steps / trial.agent.episodes
            in_hand = self.schedule.episodes_in_hand(self.dataset.steps, cost)
            trial.scoring_episodes = max(fewest, min(trial.scoring_episodes, math.floor(in_hand)))

    def may_use_several(self) -> bool:
        """Episodes on several instances count only where a seed repeats its episode."""
        self.check_repeating()
        return bool(self.history.seeds_repeat)

    def player_and_watch(self, policy: Policy) -> tuple[PolicyPlayer, Watch]:
        deadline = math.inf
        if self.budget and not self.history.longest_episode:
            left = self.budget.max_seconds + OVERRUN_SECONDS - self.dataset.clock.seconds
            deadline = time.time() + left
        watch = partial(cut_if_endless, PATIENCE_STEPS, deadline)
        if self.dataset.env.workers:  # which hold the environment's code already, and have no Numba
            return PolicyPlayer(EnvConfig(), dataclasses.replace(policy, env=EnvConfig())), watch

        def watch_here(simulator: Simulator, outcome: Outcome) -> None:
            self.heed_signals()
            watch(simulator, outcome)

        actor = quickest_actor(list(policy.operations))
        return PolicyPlayer(policy.env, policy, actor=actor), watch_here

    def meet(self, failures: dict[int, SimulatorError]) -> None:
        self.history.failed_seeds += failures
        for error in failures.values():
            error.add_note("Evaluation leaves that seed out, and counts it as failed.")
        self.dataset.failures.record(list(failures.values()), "evaluation")

    def check_repeating(self) -> None:
        assert self.evaluator
        if self.history.seeds_repeat is None and (first := self.evaluator.first):
            try:
                self.history.seeds_repeat = self.evaluator.seeds_repeat(first, self.heed_signals)
            except SimulatorError as error:  # the next episode is tried in its place
                self.evaluator.first = None
                self.meet({first.seed: error})
            if self.history.seeds_repeat is False:
                log.warning(NO_REPEATS)

    def heed_signals(self) -> None:
        if self.signals and self.signals.received:
            raise Abandoned

    def is_overdue(self) -> bool:
        return self.budget is not None and self.budget.is_out_of_time(by=OVERRUN_SECONDS)

    def score_best_again(self, agent: Agent, is_due: bool) -> None:
        """Its score may be from a time when the simulator was kinder."""
        if best := self.best_policy:
            trial = self.play(agent, best, is_due=False, test=None)
            if trial.is_given_up:
                return
            self.history.note_best(trial)
            if is_due:
                self.schedule.to_beat = trial.rank

    def record(self, trial: Trial, policy: Policy, steps: int, is_due: bool) -> bool:
        """Returns whether the policy is the best so far."""
        history = self.history
        if trial.is_testing:
            log.warning("Time ran out while the last policy was being tested. Resuming goes on.")
        elif is_due:
            self.schedule.follow(trial, steps)
            self.schedule.seeds_used = max(self.schedule.seeds_used, next(self.indices))
        if trial.is_cut_short:
            log.warning(
                "The score at step %s is of an episode cut short after %s steps, and cannot solve "
                "the task. Set env.max_episode_steps.",
                *(f"{steps:,}", f"{max(trial.agent.lengths + trial.baseline.lengths):,}"),
            )
        history.note_latest(trial, steps)
        is_better = history.best_is_partial or trial.rank > history.best_rank(trial.threshold)
        is_best = trial.solves or (is_better and not (trial.is_partial and self.best_file))
        if is_best:
            self.best_file, history.best_updates = (
                policy_to_bytes(policy),
                self.dataset.agent.updates,
            )
            history.note_best(trial)
        return is_best

    def state_dict(self) -> dict[str, Any]:
        best = self.best_file and bytes_to_tensor(self.best_file)
        return {"history": vars(self.history), "schedule": vars(self.schedule), "best": best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        every_steps, history = self.schedule.every_steps, History(**state["history"])
        self.history, self.schedule = history, Schedule(**state["schedule"])
        self.best_file = None if state["best"] is None else tensor_to_bytes(state["best"])
        # A resumed run may have another pace, and another goal.
        if every_steps != self.schedule.every_steps or "spent_steps" not in state["schedule"]:
            self.schedule.align(every_steps or 1, history.last_at_step)
            self.schedule.spent_steps = round(SHARE * history.last_at_step)
        self.schedule.every_steps = every_steps
        self.schedule.to_beat = min(self.schedule.to_beat, history.best_rank(self.goal.threshold))


@contextlib.contextmanager
def apart_from_training() -> Iterator[None]:
    with generators_kept(), torch.random.fork_rng(devices=[]):
        yield
