"""Scores the target actor now and then, and keeps the best one."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator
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
from ddpg_lightning.envs.global_state import generators_kept, seed_generators
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.evaluation.evaluator import Evaluator, Trial
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.schedule import Schedule
from ddpg_lightning.evaluation.solve_test import SolveTest
from ddpg_lightning.policy.file import policy_from_bytes, policy_to_bytes
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import bytes_to_tensor, tensor_to_bytes

log = logging.getLogger(__name__)

SCORING_EPISODES, SCORING_STEPS = 10, 100_000
OVERRUN_SECONDS, PATIENCE_STEPS = 10, 100_000
# Evaluations off the schedule take their seeds from here on, which the others never reach.
SPARE_SEEDS = 2**27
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
        self.schedule, self.history = Schedule(every_steps), History()
        self.best_file: bytes | None = None
        self.evaluator: Evaluator | None = None
        self.failure: Exception | None = None

    @property
    def best_policy(self) -> Policy | None:
        return policy_from_bytes(self.best_file, "the best policy") if self.best_file else None

    def open(self, agent: Agent) -> Evaluator:
        if self.evaluator is None:
            training = agent.dataset.simulator
            with apart_from_training():
                seed_generators(agent.dataset.seed)  # as when training's instance was built
                env = self.env or training.config
                self.evaluator = Evaluator(env, self.baseline, training, agent.target_policy())
        return self.evaluator

    def close(self) -> None:
        if self.evaluator:
            self.evaluator.simulator.close()
            self.evaluator = None

    def setup(self, trainer: pl.Trainer, agent: Any, stage: str) -> None:
        self.goal = find(trainer, ThresholdStop) or ThresholdStop(None)
        self.budget, self.signals = find(trainer, BudgetStop), find(trainer, GracefulStop)
        if self.goal.threshold == "baseline" and not self.baseline:
            raise InputError("ThresholdStop('baseline') needs Evaluation(baseline=...)")
        self.failure = None
        self.open(agent)

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        # One may have been cut off just before the checkpoint.
        if agent.dataset.episodes and agent.dataset.steps >= self.schedule.due_at_step:
            self.evaluate(trainer, agent, is_due=True)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        schedule, goal = self.schedule, self.goal.threshold
        promising = goal if isinstance(goal, int | float) else schedule.promising_return
        if agent.dataset.episode.total_reward >= promising:
            schedule.due_at_step = schedule.earliest_step
        if agent.dataset.steps >= schedule.due_at_step:
            self.evaluate(trainer, agent, is_due=True)
        if self.history.last_return is not None:
            agent.log_for_monitors("eval/return", self.history.last_return)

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
        history, evaluator, policy = self.history, self.open(agent), agent.target_policy()
        try:
            with apart_from_training():
                is_stale = not is_due or history.episodes >= 2 * history.best_scored_at
                if history.seeds_repeat is False and is_stale:
                    self.score_best_again(agent, is_due)
                trial = self.play(agent, policy, is_due, self.goal.next_test())
                if history.seeds_repeat is None:
                    history.seeds_repeat = evaluator.seeds_repeat()
                    if not history.seeds_repeat:
                        log.warning(NO_REPEATS)
                is_best = self.record(trial, policy, agent.dataset.steps, is_due)
                announce(trainer, "on_evaluation", trial, is_best)
        except Abandoned:  # resuming plays it, if no episode comes between
            trainer.should_stop = True
        except (SimulatorError, InputError) as error:
            history.failed_seeds.append(evaluator.seed)
            error.add_note("Evaluation will leave that seed out, and count it as failed.")
            self.failure, trainer.should_stop = error, True

    def play(self, agent: Agent, policy: Policy, is_due: bool, test: SolveTest | None) -> Trial:
        evaluator, history, threshold = self.open(agent), self.history, self.goal.threshold
        first = self.schedule.seeds_used if is_due else SPARE_SEEDS + history.episodes
        # Solving needs fresh seeds. Mere ranking is fairer on the same ones each time.
        self.indices = itertools.count(0 if threshold is None else first)
        every_seed = map(agent.dataset.collector.seeds.evaluation, self.indices)
        seeds = (seed for seed in every_seed if seed not in history.failed_seeds)
        player = PolicyPlayer(evaluator.env, policy, actor=quickest_actor(list(policy.operations)))
        to_beat = self.schedule.merit_to_beat if is_due else history.best_merit(threshold)
        trial = Trial(threshold, test, 1, to_beat)
        while trial.is_scoring or (trial.is_testing and not self.is_overdue()):
            evaluator.play_next(player, trial, seeds, self.watch)
            if not trial.is_cut_short:
                history.longest_episode = max(history.longest_episode, trial.agent.lengths[-1])
            fitting = SCORING_STEPS // (
                evaluator.simulator.time_limit or history.longest_episode or 1
            )
            trial.scoring_episodes = self.episodes or max(1, min(SCORING_EPISODES, fitting))
        history.count(trial)
        return trial

    def watch(self, simulator: Simulator, outcome: Outcome) -> None:
        if self.signals and self.signals.received:
            raise Abandoned
        is_endless = simulator.steps >= PATIENCE_STEPS and not self.history.longest_episode
        if is_endless and self.is_overdue():
            simulator.cap = 0  # none has ever ended, and there is no time to wait for this one

    def is_overdue(self) -> bool:
        return self.budget is not None and self.budget.is_out_of_time(by=OVERRUN_SECONDS)

    def score_best_again(self, agent: Agent, is_due: bool) -> None:
        """Its score may be from a time when the simulator was kinder."""
        if best := self.best_policy:
            trial = self.play(agent, best, is_due=False, test=None)
            self.history.note_best(trial)
            if is_due:
                self.schedule.merit_to_beat = trial.merit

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
        is_better = history.best_is_partial or trial.merit > history.best_merit(trial.threshold)
        is_best = trial.solves or (is_better and not (trial.is_partial and self.best_file))
        if is_best:
            self.best_file = policy_to_bytes(policy)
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
        if history.episodes and every_steps != self.schedule.every_steps:
            self.schedule.align(every_steps or 1, history.last_at_step)
        self.schedule.every_steps = every_steps
        self.schedule.merit_to_beat = min(
            self.schedule.merit_to_beat, history.best_merit(self.goal.threshold)
        )


@contextlib.contextmanager
def apart_from_training() -> Iterator[None]:
    with generators_kept(), torch.random.fork_rng(devices=[]):
        yield
