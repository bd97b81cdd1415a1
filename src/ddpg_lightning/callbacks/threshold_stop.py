"""Evaluates the target actor, keeps the best one, and stops when the task is solved."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.curves import log_curves, metric_curves
from ddpg_lightning.envs.metrics import Figures
from ddpg_lightning.evaluation.evaluator import Abandoned
from ddpg_lightning.evaluation.judge import Judge, Score, Verdict
from ddpg_lightning.evaluation.solve_test import SCREENING_EPISODES
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.storage.checkpoint import bytes_to_tensor, tensor_to_bytes

OVERRUN_SECONDS = 10


@dataclasses.dataclass
class Tally:
    due_at_step: int
    earliest_step: int  # to which a promising training episode brings that forward
    episodes: int = 0
    steps: int = 0
    last_at_step: int = 0
    last_return: float | None = None
    best_return: float | None = None
    solved_threshold: float | str | None = None
    last_metrics: Figures = dataclasses.field(default_factory=dict)
    # The baseline's: on the best policy's seeds, on the last evaluation's, and summed over all.
    baseline_at_best: float | None = None
    baseline_metrics: Figures = dataclasses.field(default_factory=dict)
    baseline_total: float = 0.0

    def add(self, verdict: Verdict, at_step: int) -> None:
        agent, baseline = verdict.agent, verdict.baseline
        self.episodes += agent.episodes
        self.steps += agent.steps
        self.last_at_step, self.last_return, self.last_metrics = at_step, agent.mean, agent.metrics
        if baseline:
            self.steps += baseline.steps
            self.baseline_total += baseline.mean * baseline.episodes
            self.baseline_metrics = baseline.metrics


def pauses_after(score: Score, has_threshold: bool) -> tuple[int, int]:
    """The shortest and the usual wait for the next evaluation. In steps, so that runs repeat."""
    shortest = max(1, score.steps // (10 if has_threshold else 2))
    screening = SCREENING_EPISODES * score.steps // score.episodes
    return shortest, max(shortest, screening if has_threshold else 0)


def curves_of(verdict: Verdict) -> dict[str, float]:
    agent, baseline = verdict.agent, verdict.baseline
    curves = {"eval/return": agent.mean, "eval/length": agent.steps / agent.episodes}
    curves |= metric_curves("eval", agent.metrics)
    if baseline:
        curves |= {"eval/baseline": baseline.mean, "eval/lead": agent.mean - baseline.mean}
        curves |= metric_curves("baseline", baseline.metrics)
    return curves


class ThresholdStop(pl.Callback):
    def __init__(self, dataset: ExperienceDataset) -> None:
        self.dataset = dataset
        self.judge = Judge(dataset.config, dataset.simulator)
        self.threshold = self.judge.threshold
        self.every_steps = dataset.config.evaluation.every_steps
        self.tally = Tally(due_at_step=dataset.steps + 1, earliest_step=dataset.steps + 1)
        self.best_policy: bytes | None = None
        self.best_at_step: int | None = None  # if it was found since the run began or resumed
        self.listeners: list[Callable[[Verdict], None]] = []
        self.is_interrupted: Callable[[], bool] = lambda: False

    @property
    def solved(self) -> bool:
        return self.threshold is not None and self.tally.solved_threshold == self.threshold

    @property
    def final_return(self) -> float | None:
        """The mean of the last evaluation, if no training has come since."""
        return self.tally.last_return if self.tally.last_at_step == self.dataset.steps else None

    @property
    def baseline_return(self) -> float | None:
        """Its mean over all the evaluations so far."""
        tally = self.tally
        has_played = self.judge.baseline is not None and tally.episodes > 0
        return tally.baseline_total / tally.episodes if has_played else None

    @property
    def return_to_beat(self) -> float | None:
        return self.baseline_return if isinstance(self.threshold, str) else self.threshold

    @property
    def best_merit(self) -> float:
        tally = self.tally
        if tally.best_return is None:
            return -math.inf
        is_lead = self.threshold == "baseline"
        return tally.best_return - ((tally.baseline_at_best or 0.0) if is_lead else 0.0)

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        # A signal or the clock may have cut an evaluation short just before the checkpoint.
        self.evaluate_if_due(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        if (goal := self.return_to_beat) is not None and self.dataset.episode.total_reward >= goal:
            self.tally.due_at_step = self.tally.earliest_step
        self.evaluate_if_due(trainer)
        if self.tally.last_return is not None:
            agent.log_for_monitors("eval/return", self.tally.last_return)

    def on_train_end(self, trainer: pl.Trainer, agent: Any) -> None:
        # This follows the last checkpoint, so a resumed run forgets it, like one that never ended.
        if self.final_return is None and self.dataset.steps:
            self.evaluate(trainer)

    def teardown(self, trainer: pl.Trainer, agent: Any, stage: str) -> None:
        self.judge.close()

    def on_exception(self, trainer: pl.Trainer, agent: Any, exception: BaseException) -> None:
        self.judge.close()

    def evaluate_if_due(self, trainer: pl.Trainer) -> None:
        if self.dataset.steps >= self.tally.due_at_step and not self.solved:
            self.evaluate(trainer)
        trainer.should_stop |= self.solved

    def gives_up(self) -> bool:
        return self.is_interrupted() or self.dataset.budget.is_out_of_time(by=OVERRUN_SECONDS)

    def evaluate(self, trainer: pl.Trainer) -> None:
        policy, tally, steps = self.dataset.target_policy(), self.tally, self.dataset.steps
        # Solving needs fresh seeds. Mere ranking is fairer on the same ones each time.
        first = 0 if self.threshold is None else tally.episodes
        seeds = map(self.dataset.collector.seeds.evaluation, itertools.count(first))
        try:
            verdict = self.judge(policy, seeds, self.best_merit, self.gives_up)
        except Abandoned:
            return
        tally.add(verdict, steps)
        self.schedule_next(verdict.agent)
        if verdict.solved or verdict.merit > self.best_merit:
            self.best_policy, self.best_at_step = policy_to_bytes(policy), steps
            tally.best_return = verdict.agent.mean
            tally.baseline_at_best = verdict.baseline.mean if verdict.baseline else None
            tally.solved_threshold = self.threshold if verdict.solved else None
        log_curves(trainer, curves_of(verdict), steps)
        for listener in self.listeners:
            listener(verdict)

    def schedule_next(self, score: Score) -> None:
        if self.every_steps:
            self.schedule_at_multiple(self.every_steps)
        else:
            tally, steps = self.tally, self.dataset.steps
            shortest, usual = pauses_after(score, self.threshold is not None)
            tally.earliest_step, tally.due_at_step = steps + shortest, steps + usual

    def schedule_at_multiple(self, every_steps: int) -> None:
        tally = self.tally
        following = (tally.last_at_step // every_steps + 1) * every_steps
        tally.earliest_step = tally.due_at_step = following

    def state_dict(self) -> dict[str, Any]:
        policy = self.best_policy and bytes_to_tensor(self.best_policy)
        tally = dataclasses.asdict(self.tally)
        return {"tally": tally, "best_policy": policy, "every_steps": self.every_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tally = Tally(**state["tally"])
        # A resumed run may have another pace.
        if self.tally.episodes and self.every_steps != state.get("every_steps"):
            self.schedule_at_multiple(self.every_steps or 1)
        policy = state["best_policy"]
        self.best_policy = None if policy is None else tensor_to_bytes(policy)
