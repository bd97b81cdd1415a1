"""Scores the target actor now and then, and keeps the best one."""

import contextlib
import copy
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.agent.hooks import announce, find
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.signals import GracefulStop
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.bounds import Bound, bound_text
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import generators_kept
from ddpg_lightning.envs.metrics import with_reductions
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.evaluator import Evaluator
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.evaluation.runner import Runner
from ddpg_lightning.evaluation.schedule import EvaluationSchedule
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.selection import Selection
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.good_episodes import good_episodes
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.policy.familiar import familiar_region
from ddpg_lightning.policy.file import policy_from_bytes, policy_to_bytes
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import bytes_to_tensor, tensor_to_bytes

OVERRUN_SECONDS = 10
MONITORED = "eval/return"


class Abandoned(Exception):
    """A signal came during an evaluation."""


class Evaluation(pl.Callback):
    """Scores the target actor from time to time, and keeps the best.

    It calls `on_evaluation(trainer, agent, candidate, is_best)` on each callback that has it.
    """

    def __init__(
        self,
        env: str | Callable[..., Any] | EnvConfig | None = None,
        *,
        episodes: int | None = None,
        every_steps: int | None = None,
        baseline: Any = None,
        at_start: bool = False,
    ) -> None:
        """`at_start` makes the policy that training starts from a candidate for the best."""
        self.env = env if isinstance(env, EnvConfig | None) else EnvConfig(named(env))
        self.episodes, self.baseline, self.at_start = episodes, named(baseline), at_start
        self.schedule = EvaluationSchedule(every_steps, 1 if every_steps else math.inf)
        self.history = History()
        self.bounds: list[Bound] = []
        self.reward_wrappers: list[str] = []  # those that may change the scores' reward
        self.best_file: bytes | None = None
        self.evaluator: Evaluator | None = None
        self.failure: Exception | None = None

    @property
    def best_policy(self) -> Policy | None:
        if not self.best_file:
            return None
        verdicts = self.history.verdicts(self.bounds)
        broken = tuple(bound_text(each) for each in verdicts if not each["kept"])
        policy = policy_from_bytes(self.best_file, "the best policy")
        return dataclasses.replace(policy, broken_bounds=broken, unchecked_bounds=())

    def open(self, agent: Agent) -> Evaluator:
        if self.evaluator is None:
            collector = agent.dataset.collector
            env, pool, seed = self.env or collector.env, collector.pool, collector.seed
            with apart_from_training():
                policy, fallback = agent.target_policy(), agent.dataset.fallback
                self.evaluator = Evaluator(pool, env, self.baseline, policy, seed, fallback)
            self.bounds = with_reductions(agent.dataset.bounds, collector.env.metrics)
            self.reward_wrappers = [each["name"] for each in self.evaluator.reward_wrappers]
        return self.evaluator

    def close(self) -> None:
        if self.evaluator:
            self.evaluator.close()
            self.evaluator = None

    def setup(self, trainer: pl.Trainer, agent: Agent, stage: str) -> None:
        self.goal = find(trainer, ThresholdStop) or ThresholdStop(None)
        self.budget, self.signals = find(trainer, BudgetStop), find(trainer, GracefulStop)
        if self.goal.threshold == "baseline" and not self.baseline:
            raise InputError("ThresholdStop('baseline') needs Evaluation(baseline=...)")
        self.failure = None
        self.open(agent).check_goal(self.goal.threshold)

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        dataset, schedule = agent.dataset, self.schedule
        dataset.collector.failures.counts["evaluation"] = len(self.history.failed_seeds)
        schedule.is_deterministic &= self.open(agent).env.deterministic
        if self.at_start and not (dataset.episodes or agent.updates or self.best_file):
            self.evaluate(trainer, agent, is_due=False)
            self.schedule.to_beat = self.history.best_rank(self.goal.threshold)
        elif (
            dataset.episodes
            and dataset.steps >= schedule.due_at_step
            and not dataset.collector.teacher_acts
        ):
            self.evaluate(trainer, agent, is_due=True)  # it was cut off just before the checkpoint

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        dataset, schedule, goal = agent.dataset, self.schedule, self.goal.threshold
        self.history.note_episodes("training", score_of(dataset.round), self.bounds)
        is_watched = any(getattr(each, "monitor", None) == MONITORED for each in trainer.callbacks)  # type: ignore[attr-defined]
        if dataset.collector.teacher_acts and not is_watched:
            return  # the actor is not yet the controller's copy
        promising = goal if isinstance(goal, int | float) else schedule.promising_return
        is_promising = any(episode.total_reward >= promising for episode in dataset.round)
        selection = self.selection(agent)
        cost, episodes = selection.cost_of_a_seed(), selection.scoring_range()
        schedule.consider(dataset.steps, cost, episodes, is_promising)
        if is_watched:
            schedule.keep_fresh(self.history.last_at_step)
        is_first = not (self.history.episodes or self.history.failed_seeds or self.failure)
        if dataset.steps >= schedule.due_at_step:
            self.evaluate(trainer, agent, is_due=True)
        elif is_first and agent.updates and schedule.previews(dataset.steps, cost, episodes[0]):
            self.preview(trainer, agent)
        if self.history.last_return is not None:
            agent.log_for_monitors(MONITORED, self.history.last_return)

    def on_train_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        is_scored = self.history.last_at_step == agent.dataset.steps and self.best_file
        if agent.dataset.episodes and not is_scored:
            self.evaluate(trainer, agent, is_due=False)
        if not (self.goal.solved or self.failure) and (best := self.best_policy):
            with self.evaluating(trainer):
                self.selection(agent).check_peaks(best)

    def on_fit_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.close()
        if self.failure:  # only now, when the run is saved
            raise self.failure

    def on_exception(self, trainer: pl.Trainer, agent: Agent, exception: BaseException) -> None:
        self.close()

    def selection(self, agent: Agent) -> Selection:
        dataset = agent.dataset
        seconds_left = self.budget.max_seconds - dataset.clock.seconds if self.budget else math.inf
        runner = Runner(
            self.open(agent),
            self.history,
            self.heed_signals,
            self.is_overdue,
            deadline=time.time() + seconds_left + OVERRUN_SECONDS,
            record_failures=lambda errors: dataset.collector.failures.record(errors, "evaluation"),
        )
        return Selection(
            runner,
            self.history,
            self.schedule,
            self.goal.threshold,
            self.bounds,
            dataset.collector.seeds.evaluation,
            dataset.steps,
            [episode.length for episode in dataset.round],
            self.episodes,
            confirms_in_full=self.at_start,
        )

    def evaluate(self, trainer: pl.Trainer, agent: Agent, is_due: bool) -> None:
        if self.goal.solved or self.failure:
            return
        is_given_up = False
        with self.evaluating(trainer):
            candidate, is_best = self.select(agent, is_due)
            if not (is_given_up := candidate.is_given_up):
                announce(trainer, "on_evaluation", candidate, is_best)
        if is_due and (is_given_up or self.failure):
            self.schedule.postpone(agent.dataset.steps, self.selection(agent).cost_of_a_seed())

    def preview(self, trainer: pl.Trainer, agent: Agent) -> None:
        with self.evaluating(trainer):
            candidate = self.selection(agent).preview(agent.target_policy())
            if not candidate.is_given_up:
                announce(trainer, "on_evaluation", candidate, False)

    @contextlib.contextmanager
    def evaluating(self, trainer: pl.Trainer) -> Iterator[None]:
        """Turns a signal or a failure into a stop, so that the run is saved first."""
        try:
            with apart_from_training():
                yield
        except Abandoned:
            trainer.should_stop = True
        except (SimulatorError, InputError) as error:
            self.failure, trainer.should_stop = error, True

    def select(self, agent: Agent, is_due: bool) -> tuple[Candidate, bool]:
        """Score the target actor, and keep it if it is the best."""
        selection, policy = self.selection(agent), agent.target_policy()
        before = copy.deepcopy((self.history, self.schedule))
        try:
            if selection.best_needs_scoring(is_due) and (best := self.best_policy):
                selection.score_best_again(best, is_due)
            test = self.goal.next_test(agent.dataset.steps)
            candidate, is_best = selection.evaluate(policy, test, is_due)
        except Abandoned:  # resuming plays it all again, if no episode comes between
            self.history, self.schedule = before
            raise
        if is_best:
            policy = self.with_familiar_region(policy, candidate, agent.dataset.store.replay)
            self.best_file, self.history.best_updates = policy_to_bytes(policy), agent.updates
        return candidate, is_best

    def with_familiar_region(self, policy: Policy, candidate: Candidate, replay: Replay) -> Policy:
        score = Score()
        for part in candidate.agent, candidate.confirming:
            score.extend(part)
        episodes = good_episodes(score, replay, self.bounds, policy.config.action_repeat)
        region = familiar_region(episodes, policy.observations.dtype) if episodes else ()
        return dataclasses.replace(policy, familiar=region)

    def heed_signals(self) -> None:
        if self.signals and self.signals.received:
            raise Abandoned

    def is_overdue(self) -> bool:
        return self.budget is not None and self.budget.is_out_of_time(by=OVERRUN_SECONDS)

    def state_dict(self) -> dict[str, Any]:
        best = self.best_file and bytes_to_tensor(self.best_file)
        return {"history": self.history.state_dict(), "schedule": vars(self.schedule), "best": best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = history = History.from_state(state["history"])
        self.schedule = self.schedule.resumed(state["schedule"], history.last_at_step)
        self.best_file = None if state["best"] is None else tensor_to_bytes(state["best"])
        # A resumed run may have another goal.
        self.schedule.to_beat = min(self.schedule.to_beat, history.best_rank(self.goal.threshold))


def score_of(episodes: Sequence[Episode]) -> Score:
    """Returns the score of the training episodes that have ended."""
    ended = [episode for episode in episodes if episode.ended]
    return Score(
        returns=[episode.total_reward for episode in ended],
        lengths=[episode.length for episode in ended],
        metrics=[episode.metrics for episode in ended],
        terminated=[bool(episode.terminated) for episode in ended],
    )


@contextlib.contextmanager
def apart_from_training() -> Iterator[None]:
    with generators_kept(), torch.random.fork_rng(devices=[]):
        yield
