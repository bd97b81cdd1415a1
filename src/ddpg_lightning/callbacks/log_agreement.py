"""Says when a run's logs disagree with its simulator."""

import logging
from typing import Any

import numpy as np
import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.plant.agreement import disagreement
from ddpg_lightning.plant.series import MOST_COMPONENTS, Episode

log = logging.getLogger(__name__)

OWN_STEPS, MOST_STEPS = 1000, 3000


class LogAgreement(pl.Callback):
    """Compares logs and simulator once: after enough steps, or at the end of the run."""

    def __init__(self) -> None:
        self.has_looked, self.caution = False, ""

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        store = agent.dataset.store
        if not self.has_looked and store.replay.steps.added >= store.logged_steps + OWN_STEPS:
            self.has_looked = True
            self.look(agent)
            if self.caution:
                log.warning("%s", self.caution)

    def on_train_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        if not self.has_looked:
            self.look(agent)

    def look(self, agent: Agent) -> None:
        store, collector = agent.dataset.store, agent.dataset.collector
        replay, logged = store.replay, store.logged_steps
        if replay.layout.observation_size > MOST_COMPONENTS:
            return
        labels = collector.simulator.observations.labels(collector.env.names)
        context = collector.memory.context_size
        names = {context + place: name for name, place in labels.items() if place is not None}
        own = latest_episodes(replay, max(logged, replay.oldest), replay.steps.added)
        logs = latest_episodes(replay, replay.oldest, logged)
        found = disagreement(own, logs, names) if own and logs else None
        self.caution = f"THE LOGS DISAGREE WITH THE SIMULATOR: {found}." if found else ""

    def state_dict(self) -> dict[str, Any]:
        return {"has_looked": self.has_looked, "caution": self.caution}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def latest_episodes(replay: Replay, start: int, stop: int) -> list[Episode]:
    """The frames and actions of the latest steps in this span, each episode without its last."""
    episodes = replay.episodes_in(np.arange(max(start, stop - MOST_STEPS), stop))
    return [
        (frames[:-1], replay.steps.take("action", rows[:-1]))
        for rows, frames in episodes
        if len(rows) > 1
    ]
