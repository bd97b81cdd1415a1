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
from ddpg_lightning.text import duration, one_line

RECENT_EPISODES = 10
BAR_SECONDS = 0.25
LINE_SECONDS = 10.0
RATE_SECONDS = 60


def short(number: float) -> str:
    return f"{number:,.1f}" if 1 <= abs(number) < 1e12 else f"{number:.3g}"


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
        self.marks = deque([(self.first_second, self.budget.shares_used())])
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
        dataset = self.dataset
        while self.unshown:
            self.recent_return.update(torch.tensor(self.unshown.popleft()))
        recent = short(self.recent_return.compute().item()) if self.has_return else "-"
        speed = (dataset.steps - self.first_step) / (dataset.clock.seconds - self.first_second)
        parts = [f"episode {dataset.episodes:,}", f"{dataset.steps:,} steps", f"return {recent}"]
        parts += [self.score(), self.broken_bounds(), f"{speed:,.0f} steps/s", self.time_left()]
        return " | ".join(filter(None, parts))

    def score(self) -> str:
        history, threshold = self.evaluation.history, self.evaluation.goal.threshold
        name, score, baseline = "best eval", history.best_return, history.baseline_at_best
        if score is None and history.last_return is not None:
            name, score = "first eval", history.last_return
            baseline = (
                history.baseline_total / history.episodes if self.evaluation.baseline else None
            )
        text = f"{name} {'-' if score is None else short(score)}"
        text += "" if threshold is None or isinstance(threshold, str) else f" / {threshold:g}"
        text += "" if baseline is None else f" (baseline {short(baseline)})"
        return text + " (cut short)" * history.best_is_cut_short

    def broken_bounds(self) -> str:
        """Names the bounds that the policy whose score is shown breaks."""
        history = self.evaluation.history
        verdicts = history.best_verdicts or history.last_verdicts
        names = [f"{each['metric']}.{each['side']}" for each in verdicts if not each["kept"]]
        return f"BREAKS {one_line(', '.join(names))}" if names else ""

    def time_left(self) -> str:
        """Estimates the time until a budget is spent, at the rate of the last minute."""
        now = self.dataset.clock.seconds, self.budget.shares_used()
        self.marks.append(now)
        while len(self.marks) > 2 and now[0] - self.marks[1][0] > RATE_SECONDS:
            self.marks.popleft()
        seconds, before = now[0] - self.marks[0][0], self.marks[0][1]
        estimates = [
            max(0, 1 - used) * seconds / (used - before[name])
            for name, used in now[1].items()
            if used > before[name]
        ]
        if not estimates or self.evaluation.goal.solved or self.budget.spent:
            return ""
        may_solve = self.evaluation.goal.threshold is not None
        return f"{'at most' if may_solve else 'about'} {duration(min(estimates))} left"
