"""Drops the critics of `init_from` where the rewards turn out to be of quite another size."""

import copy
import logging
from typing import Any

import numpy as np
import pytorch_lightning as pl
from torch import Tensor

from ddpg_lightning.agent.base import Agent

log = logging.getLogger(__name__)

MOST_RATIO = 100
STEPS_COMPARED = 500


class RewardSizeCheck(pl.Callback):
    """Resets the critics and the reward scale if the rewards' size has changed a hundredfold."""

    def __init__(self) -> None:
        self.earlier_size = 0.0  # the other run's mean |reward|; 0 once there is nothing to check
        self.weights: dict[str, Tensor] = {}  # to start anew from
        self.rewards: list[float] = []

    def remember(self, agent: Agent) -> None:
        """Saves the weights to reset to. Call it before the other run's critics are loaded."""
        scaling = agent.dataset.scaling
        if scaling.total_reward_size:
            self.earlier_size = scaling.total_reward_size / scaling.reward_count
            self.weights = copy.deepcopy(dict(agent.state_dict()))

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        if not self.earlier_size:
            return
        self.rewards += [float(each) for episode in agent.dataset.round for each in episode.rewards]
        if len(self.rewards) < STEPS_COMPARED:
            return
        # A good policy's costs are mostly small, so it takes the largest to show a smaller unit.
        rewards = np.array(self.rewards)
        sizes = np.abs(agent.dataset.scaling.centred(rewards))
        largest = min(sizes.max(), np.abs(rewards).max())  # a smaller unit shrinks the zero too
        earlier = self.earlier_size
        if sizes.mean() > MOST_RATIO * earlier or 0 < largest < earlier / MOST_RATIO:
            log.warning(
                "init_from: the rewards have a very different size here, so the critics are reset."
            )
            self.start_anew(agent)
        self.earlier_size, self.weights, self.rewards = 0.0, {}, []

    def start_anew(self, agent: Agent) -> None:
        agent.load_state_dict(self.weights)
        scaling = agent.dataset.scaling
        scaling.forget_rewards()
        scaling.is_spanned, scaling.reward_zero = False, None
        scaling.observe_rewards(np.array(self.rewards))

    def state_dict(self) -> dict[str, Any]:
        return {"earlier_size": self.earlier_size, "weights": self.weights, "rewards": self.rewards}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
