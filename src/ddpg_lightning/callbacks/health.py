"""Warns, once each, of the usual ways in which a run silently fails to learn."""

import logging
from typing import Any

import numpy as np
import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.episode import Episode

log = logging.getLogger(__name__)

PATIENCE_STEPS = 3000
SATURATED_SHARE = 0.95
RUNAWAY_FACTOR = 5
# Times the usual reward's size. A penalty or prize that ends an episode is often meant to be large.
WILD_REWARD, WILD_PENALTY, WILD_PRIZE = 1000, 10_000, 1_000_000
# Rewards to look at. It takes more of them to see whether lesser prizes lead up to a large one.
FEWEST_REWARDS, FEWEST_FOR_PRIZE, MOST_REWARDS = 100, 1000, 2048


class Health(pl.Callback):
    def __init__(self) -> None:
        self.steps_unwell = {"saturated": 0, "runaway": 0, "flat": 0}
        self.warned: list[str] = []
        self.largest_return = 0.0
        self.first_outcome: list[float] | None = None  # a reward, and its episode's return
        self.reward_has_varied = False
        self.wildest: tuple[float, float, str] = 0.0, 0.0, ""  # its weight, itself and its place

    def on_curves(self, trainer: pl.Trainer, agent: Agent, curves: dict[str, float]) -> None:
        for number, _, episode in agent.dataset.numbered_round():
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
            "saturated": dataset.simulator.actions.is_continuous
            and curves.get("actions/saturated", 0) > SATURATED_SHARE,
            "runaway": agent.updates > 0
            and 0 < RUNAWAY_FACTOR * self.largest_return < abs(curves["value/q"]),
            "flat": not self.reward_has_varied,
        }
        for symptom, is_present in symptoms.items():
            self.steps_unwell[symptom] = (self.steps_unwell[symptom] + episode.length) * is_present
            if self.steps_unwell[symptom] >= PATIENCE_STEPS:
                self.warn(symptom, self.advice(symptom, agent, curves["value/q"]))
        if "wild" not in self.warned:
            self.look_for_wild_reward(dataset, np.array(rewards), episode.terminated, number)

    def warn(self, symptom: str, advice: str) -> None:
        if symptom not in self.warned:
            self.warned.append(symptom)
            log.warning("Warning: %s", advice)

    def advice(self, symptom: str, agent: Agent, q: float) -> str:
        if symptom == "saturated":
            return (
                "the actions stay saturated, at their limits, where the actor can hardly learn. "
                f"Unless full-on control is right here, try {agent.remedies[symptom]}."
            )
        if symptom == "runaway":
            return (
                f"Q has run away: the critics expect {q:.3g}, but no discounted return so far is "
                f"larger than {self.largest_return:.3g} in size. Try {agent.remedies[symptom]}."
            )
        scaling, noise = agent.dataset.scaling.config, agent.dataset.collector.explorer.config
        is_clipped = (scaling.reward_min, scaling.reward_max) != (None, None)
        bounds = ", and scaling.reward_min and reward_max" if is_clipped else ""
        return (
            "the reward never varies, so there is nothing to learn from yet. Check the "
            f"environment's reward{bounds}. If it is only rare, explore more: try "
            f"noise.sigma={max(0.5, 2 * float(noise.sigma)):g} noise.correlations=[0.97]."
        )

    def look_for_wild_reward(
        self, dataset: ExperienceDataset, rewards: np.ndarray, terminated: bool, number: int
    ) -> None:
        """Training does not clip one unasked: a rare disaster may be the very thing to learn."""
        weights = np.abs(rewards) / WILD_REWARD
        if terminated:
            weights[-1] = max(-rewards[-1] / WILD_PENALTY, rewards[-1] / WILD_PRIZE)
        if weights[step := int(weights.argmax())] > self.wildest[0]:
            place = f"step {step + 1:,} of training episode {number:,}"
            self.wildest = float(weights[step]), float(rewards[step]), place
        (weight, reward, place), replay = self.wildest, dataset.replay
        if len(replay) < (FEWEST_FOR_PRIZE if reward > 0 else FEWEST_REWARDS):
            return
        sizes = np.sort(np.abs(replay.steps.take("reward", replay.spread(MOST_REWARDS))))
        sizes = sizes / dataset.pace.action_repeat
        usual = sizes[: len(sizes) * 97 // 100]
        # Where lesser prizes lead up to it, it is the task's goal, and clipping would hide that.
        is_led_up_to = ((reward / 100 < sizes) & (sizes < reward / 4)).any()
        limit = 3 * usual[-1]
        if 0 < usual.mean() < weight and abs(reward) > limit and not is_led_up_to:
            key = "scaling.reward_min" if reward < 0 else "scaling.reward_max"
            self.warn(
                "wild",
                f"the reward was {reward:.3g} at {place}, where its usual size is "
                f"{usual.mean():.2g}. That drowns all the others. If it is a fault, or larger than "
                f"it needs to be, train anew with {key}={np.sign(reward) * limit:.2g}. "
                "Scores keep the real reward.",
            )

    def state_dict(self) -> dict[str, Any]:
        # Lightning lends each callback its `log` and `log_dict`.
        return {name: value for name, value in vars(self).items() if not callable(value)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
