"""Warns, once each, of the usual ways in which a run silently fails to learn."""

import logging
from typing import Any

import numpy as np
import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.text import readable

log = logging.getLogger(__name__)

PATIENCE_STEPS = 3000
SATURATED_SHARE = 0.95
RUNAWAY_FACTOR = 5
# Times the usual reward's size. One that ends an episode is often meant to be large.
OUTLIER, FINAL_PENALTY, FINAL_REWARD = 1000, 10_000, 1_000_000
# Rewards to look at. It takes more of them to see whether lesser ones lead up to a large one.
FEWEST_REWARDS, FEWEST_FOR_POSITIVE, MOST_REWARDS = 100, 1000, 2048


def leads_up_to(sizes: np.ndarray, size: float) -> bool:
    """Returns whether lesser rewards come near `size`, as on a peak or in a transient."""
    return bool(((size / 100 < sizes) & (sizes < size / 4)).any())


class Health(pl.Callback):
    def __init__(self) -> None:
        self.steps_unwell = {"saturated": 0, "runaway": 0, "flat": 0}
        self.warned: list[str] = []
        self.largest_return = 0.0
        self.first_outcome: list[float] | None = None  # a reward, and its episode's return
        self.reward_has_varied = False
        self.outlier: tuple[float, float, str] = 0.0, 0.0, ""  # a reward's weight, value and step
        # The run's own first ones: a log that sits at its set point has far smaller rewards.
        self.reward_sizes: list[float] = []

    def on_curves(self, trainer: pl.Trainer, agent: Agent, curves: dict[str, float]) -> None:
        for number, _, episode in agent.dataset.collector.numbered_round():
            self.look_at(episode, number, agent, curves)

    def look_at(
        self, episode: Episode, number: int, agent: Agent, curves: dict[str, float]
    ) -> None:
        dataset, gamma = agent.dataset, agent.dataset.gamma
        # Q looks past a time limit, so allow for the same rewards going on for ever.
        horizon = 1.0 if episode.terminated else max(1 - gamma ** len(episode.rewards), 0.01)
        largest = max(map(abs, episode.discounted_returns(gamma))) / horizon
        self.largest_return = max(self.largest_return, largest)
        # A constant reward still teaches where the episode's length, and so its return, varies.
        rewards = list(map(dataset.collector.clipped, episode.step_rewards))
        self.first_outcome = self.first_outcome or [rewards[0], sum(rewards)]
        first_reward, first_return = self.first_outcome
        if set(rewards) != {first_reward} or sum(rewards) != first_return:
            self.reward_has_varied = True
        symptoms = {
            "saturated": dataset.collector.simulator.actions.is_continuous
            and curves.get("actions/saturated", 0) > SATURATED_SHARE,
            "runaway": agent.updates > 0
            and 0 < RUNAWAY_FACTOR * self.largest_return < abs(curves["value/q"]),
            "flat": not self.reward_has_varied,
        }
        for symptom, is_present in symptoms.items():
            self.steps_unwell[symptom] = (self.steps_unwell[symptom] + episode.length) * is_present
            if self.steps_unwell[symptom] >= PATIENCE_STEPS:
                self.warn(symptom, self.message(symptom, agent, curves["value/q"]))
        if "outlier" not in self.warned:
            self.look_for_outlier(np.array(rewards), episode.terminated, number)

    def warn(self, symptom: str, message: str) -> None:
        if symptom not in self.warned:
            self.warned.append(symptom)
            log.warning("Warning: %s", message)

    def message(self, symptom: str, agent: Agent, q: float) -> str:
        if symptom == "saturated":
            return (
                "the actions stay saturated, at their limits, where the actor can hardly learn. "
                f"Unless bang-bang control is right here, try {agent.remedies[symptom]}."
            )
        if symptom == "runaway":
            return (
                f"Q is diverging: the critics expect {readable(q, 3)}, but no discounted return "
                f"so far is larger than {readable(self.largest_return, 3)} in size. "
                f"Try {agent.remedies[symptom]}."
            )
        scaling, noise = agent.dataset.scaling.config, agent.dataset.collector.explorer.config
        is_clipped = (scaling.reward_min, scaling.reward_max) != (None, None)
        bounds = ", and scaling.reward_min and reward_max" if is_clipped else ""
        return (
            "the reward never varies, so there is nothing to learn from yet. Check the "
            f"environment's reward{bounds}. If it is only rare, explore more: try "
            f"noise.sigma={max(0.5, 2 * float(noise.sigma)):g} noise.correlations=[0.97]."
        )

    def look_for_outlier(self, rewards: np.ndarray, terminated: bool, number: int) -> None:
        """Warns of a reward that dwarfs the rest. Unasked, clipping could hide a disaster."""
        sizes, before = np.abs(rewards), (len(self.reward_sizes), self.outlier)
        self.reward_sizes += sizes[: MOST_REWARDS - len(self.reward_sizes)].tolist()
        weights = sizes / OUTLIER
        if terminated:
            weights[-1] = max(-rewards[-1] / FINAL_PENALTY, rewards[-1] / FINAL_REWARD)
        step = int(weights.argmax())
        if weights[step] > self.outlier[0] and not leads_up_to(sizes, sizes[step]):
            where = f"step {step + 1:,} of training episode {number:,}"
            self.outlier = float(weights[step]), float(rewards[step]), where
        if before == (len(self.reward_sizes), self.outlier):
            return
        (weight, reward, where), sizes = self.outlier, np.sort(self.reward_sizes)
        if len(sizes) < (FEWEST_FOR_POSITIVE if reward > 0 else FEWEST_REWARDS):
            return
        usual = sizes[: len(sizes) * 97 // 100]
        limit = 3 * usual[-1]
        if 0 < usual.mean() < weight and abs(reward) > limit and not leads_up_to(sizes, reward):
            key = "scaling.reward_min" if reward < 0 else "scaling.reward_max"
            self.warn(
                "outlier",
                f"the reward was {readable(reward, 3)} at {where}, where its usual size is "
                f"{usual.mean():.2g}. That drowns all the others. If it is a fault, or larger than "
                f"it needs to be, start a new run with {key}={np.sign(reward) * limit:.2g}. "
                "Scores keep the real reward.",
            )

    def state_dict(self) -> dict[str, Any]:
        # Lightning lends each callback its `log` and `log_dict`.
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.outlier = vars(self).pop("wildest", self.outlier)  # the names in older checkpoints
        self.warned = ["outlier" if each == "wild" else each for each in self.warned]
