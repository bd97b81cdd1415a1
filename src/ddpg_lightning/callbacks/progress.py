"""The progress bar, or a plain line now and then where the output is not a terminal."""

import sys
import time
from collections import deque

import pytorch_lightning as pl
import torch
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text
from torchmetrics.aggregation import RunningMean

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.callbacks.evaluation import Evaluation

RECENT_EPISODES = 10
BAR_SECONDS = 0.25
LINE_SECONDS = 10.0


def short(number: float) -> str:
    return f"{number:,.1f}" if 1 <= abs(number) < 1e6 else f"{number:.3g}"


class Progress(pl.Callback):
    def __init__(self, evaluation: Evaluation, budget: BudgetStop, title: str) -> None:
        self.evaluation, self.budget, self.title = evaluation, budget, title
        self.recent_return = RunningMean(window=RECENT_EPISODES, nan_strategy="disable")
        self.unshown: deque[float] = deque(maxlen=RECENT_EPISODES)  # updating the mean is slow
        self.has_return = False
        self.live: Live | None = None
        self.next_show = 0.0

    def on_fit_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.dataset = agent.dataset
        print(self.title, flush=True)
        self.first_step, self.first_second = self.dataset.steps, self.dataset.clock.seconds
        if sys.stdout.isatty():
            self.live = Live(console=Console(), auto_refresh=False)
            self.live.start()

    def on_tick(self, trainer: pl.Trainer, agent: Agent) -> None:
        if time.monotonic() >= self.next_show and self.dataset.steps > self.first_step:
            self.show()

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.unshown.extend(episode.total_reward for episode in self.dataset.round)
        self.has_return = True
        self.on_tick(trainer, agent)

    def on_fit_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        if self.dataset.steps > self.first_step:
            self.show()
        self.stop()

    def on_exception(self, trainer: pl.Trainer, agent: Agent, exception: BaseException) -> None:
        self.stop()

    def stop(self) -> None:
        if self.live:
            self.live.stop()

    def show(self) -> None:
        dataset = self.dataset
        if self.live:
            used = min(1.0, max(self.budget.shares_used().values()))
            bar = ProgressBar(1.0, used, width=40)
            label = Text(f" {used:.0%} of the budget, {dataset.clock.seconds:,.0f} s")
            self.live.update(Group(bar, label, Text(self.status())), refresh=True)
        else:
            print(self.status(), flush=True)
        self.next_show = time.monotonic() + (BAR_SECONDS if self.live else LINE_SECONDS)

    def status(self) -> str:
        dataset, best = self.dataset, self.evaluation.history.best_return
        while self.unshown:
            self.recent_return.update(torch.tensor(self.unshown.popleft()))
        recent = short(self.recent_return.compute().item()) if self.has_return else "-"
        threshold = self.evaluation.goal.threshold
        baseline = self.evaluation.history.baseline_at_best
        goal = "" if threshold is None or isinstance(threshold, str) else f" / {threshold:g}"
        goal += "" if baseline is None else f" (baseline {short(baseline)})"
        goal += " (cut short)" if self.evaluation.history.best_is_cut_short else ""
        speed = (dataset.steps - self.first_step) / (dataset.clock.seconds - self.first_second)
        return (
            f"episode {dataset.episodes:,} | {dataset.steps:,} steps | return {recent} | "
            f"best eval {'-' if best is None else short(best)}{goal} | {speed:,.0f} steps/s"
        )
