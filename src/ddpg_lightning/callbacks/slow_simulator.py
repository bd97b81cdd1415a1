"""Says once what to do about a simulator whose steps take most of a run's time."""

import logging
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent

log = logging.getLogger(__name__)

LEAST_SECONDS = 3
# Updates have not begun in the warm-up, so there only a step slower than they will be counts.
SLOW_STEP_SECONDS, SLOW_STEP_SECONDS_WITH_IMAGES = 0.003, 0.03


class SlowSimulator(pl.Callback):
    def __init__(self) -> None:
        self.has_spoken = False

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.began = agent.dataset.clock.seconds, agent.dataset.steps, agent.updates

    def on_tick(self, trainer: pl.Trainer, agent: Agent) -> None:
        dataset, (seconds, steps, updates) = agent.dataset, self.began
        if self.has_spoken or (stepping := dataset.collector.stepping.seconds) < LEAST_SECONDS:
            return
        share, steps = stepping / (dataset.clock.seconds - seconds), dataset.steps - steps
        is_warm = agent.updates - updates > steps * dataset.hyperparameters.updates_per_step / 2
        slow = SLOW_STEP_SECONDS_WITH_IMAGES if agent.reads_images else SLOW_STEP_SECONDS
        if share > 0.5 and (is_warm or stepping > slow * steps):
            self.has_spoken = True
            log.warning(
                "The simulator takes %.0f%% of this run's time. env.workers=%d runs that many at "
                "once, and effort=4 learns more from each step.",
                *(100 * share, max(4, 2 * dataset.collector.env.workers)),
            )

    def state_dict(self) -> dict[str, Any]:
        return {"has_spoken": self.has_spoken}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
