"""Evaluates the target actor, keeps the best one, and stops when the task is solved."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.curves import log_curves
from ddpg_lightning.checkpoint_file import bytes_to_tensor, tensor_to_bytes
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.policy.evaluation import Abandoned, Arena, Played
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.policy.trial import SCREENING_EPISODES, Verdict, run_trial

SCORING_EPISODES = 10
SCORING_STEPS = 100_000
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
    solved_threshold: float | None = None


def pauses_after(verdict: Verdict, has_threshold: bool) -> tuple[int, int]:
    """The shortest and the usual wait for the next evaluation. In steps, so that runs repeat."""
    shortest = max(1, verdict.steps // (10 if has_threshold else 2))
    screening = SCREENING_EPISODES * verdict.steps // verdict.episodes
    return shortest, max(shortest, screening if has_threshold else 0)


class ThresholdStop(pl.Callback):
    def __init__(self, dataset: ExperienceDataset) -> None:
        self.dataset = dataset
        config, simulator = dataset.config, dataset.simulator
        threshold = config.stop.threshold
        self.threshold = simulator.threshold if isinstance(threshold, str) else threshold
        self.every_steps = config.evaluation.every_steps
        self.scoring_episodes = config.evaluation.episodes or max(
            1, min(SCORING_EPISODES, SCORING_STEPS // simulator.time_limit)
        )
        if config.env.single_instance:
            self.arena = Arena(lambda: simulator, most=1)
        else:
            self.arena = Arena(lambda: Simulator(config.env))
        self.tally = Tally(due_at_step=dataset.steps + 1, earliest_step=dataset.steps + 1)
        self.best_policy: bytes | None = None
        self.listeners: list[Callable[[Verdict], None]] = []
        self.is_interrupted: Callable[[], bool] = lambda: False

    @property
    def solved(self) -> bool:
        return self.threshold is not None and self.tally.solved_threshold == self.threshold

    @property
    def final_return(self) -> float | None:
        """The mean of the last evaluation, if no training has come since."""
        return self.tally.last_return if self.tally.last_at_step == self.dataset.steps else None

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        # A signal or the clock may have cut an evaluation short just before the checkpoint.
        self.evaluate_if_due(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        if self.threshold is not None and self.dataset.episode.total_reward >= self.threshold:
            self.tally.due_at_step = self.tally.earliest_step
        self.evaluate_if_due(trainer)
        if self.tally.last_return is not None:
            agent.log_for_monitors("eval/return", self.tally.last_return)

    def on_train_end(self, trainer: pl.Trainer, agent: Any) -> None:
        # This follows the last checkpoint, so a resumed run forgets it, like one that never ended.
        if self.final_return is None and self.dataset.steps:
            self.evaluate(trainer)

    def teardown(self, trainer: pl.Trainer, agent: Any, stage: str) -> None:
        self.close()

    def on_exception(self, trainer: pl.Trainer, agent: Any, exception: BaseException) -> None:
        self.close()

    def close(self) -> None:
        if not self.dataset.config.env.single_instance:
            self.arena.close()

    def evaluate_if_due(self, trainer: pl.Trainer) -> None:
        if self.dataset.steps >= self.tally.due_at_step and not self.solved:
            self.evaluate(trainer)
        trainer.should_stop |= self.solved

    def gives_up(self) -> bool:
        return self.is_interrupted() or self.dataset.budget.is_out_of_time(by=OVERRUN_SECONDS)

    def evaluate(self, trainer: pl.Trainer) -> None:
        policy, tally, steps = self.dataset.target_policy(), self.tally, self.dataset.steps
        unused = tally.episodes

        def play(count: int) -> Played:
            nonlocal unused
            seeds = [self.dataset.collector.seeds.evaluation(unused + n) for n in range(count)]
            unused += count
            return self.arena.play(policy, seeds, self.gives_up)

        best = -math.inf if tally.best_return is None else tally.best_return
        try:
            verdict = run_trial(play, self.threshold, best, self.scoring_episodes)
        except Abandoned:
            return
        tally.episodes += verdict.episodes
        tally.steps += verdict.steps
        tally.last_at_step, tally.last_return = steps, verdict.mean
        if self.every_steps:
            tally.due_at_step = (steps // self.every_steps + 1) * self.every_steps
            tally.earliest_step = tally.due_at_step
        else:
            shortest, usual = pauses_after(verdict, self.threshold is not None)
            tally.earliest_step, tally.due_at_step = steps + shortest, steps + usual
        if verdict.solved or verdict.mean > best:
            tally.best_return, self.best_policy = verdict.mean, policy_to_bytes(policy)
            tally.solved_threshold = self.threshold if verdict.solved else None
        length = verdict.steps / verdict.episodes
        log_curves(trainer, {"eval/return": verdict.mean, "eval/length": length}, steps)
        for listener in self.listeners:
            listener(verdict)

    def state_dict(self) -> dict[str, Any]:
        policy = self.best_policy and bytes_to_tensor(self.best_policy)
        return {"tally": dataclasses.asdict(self.tally), "best_policy": policy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tally = Tally(**state["tally"])
        policy = state["best_policy"]
        self.best_policy = None if policy is None else tensor_to_bytes(policy)
