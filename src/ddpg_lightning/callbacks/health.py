"""Warns, once each, of the usual ways in which a run silently fails to learn."""

import logging
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.curves import Curves
from ddpg_lightning.config.schema import Config

log = logging.getLogger(__name__)

PATIENCE_STEPS = 3000
SATURATED_SHARE = 0.95
RUNAWAY_FACTOR = 5


class Health(pl.Callback):
    """Reads what `Curves` has just logged, so it must come after it."""

    def __init__(self, curves: Curves) -> None:
        self.curves = curves
        self.steps_unwell = {"saturated": 0, "runaway": 0, "flat": 0}
        self.warned: list[str] = []
        self.largest_return = 0.0
        self.first_outcome: list[float] | None = None  # a reward, and its episode's return
        self.reward_has_varied = False

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Any) -> None:
        dataset, latest = self.curves.dataset, self.curves.latest
        episode, gamma = dataset.episode, float(dataset.config.gamma)

        # Q looks past a time limit, so allow for the same rewards going on for ever.
        horizon = 1.0 if episode.terminated else max(1 - gamma ** len(episode), 0.01)
        largest = max(map(abs, episode.discounted_returns(gamma))) / horizon
        self.largest_return = max(self.largest_return, largest)
        # A constant reward still teaches where the episode's length, and so its return, varies.
        rewards = [dataset.collector.clipped(step.reward) for step in episode.steps]
        self.first_outcome = self.first_outcome or [rewards[0], sum(rewards)]
        first_reward, first_return = self.first_outcome
        if set(rewards) != {first_reward} or sum(rewards) != first_return:
            self.reward_has_varied = True

        symptoms = {
            "saturated": dataset.simulator.actions.is_continuous
            and latest.get("actions/saturated", 0) > SATURATED_SHARE,
            "runaway": dataset.updates > 0
            and 0 < RUNAWAY_FACTOR * self.largest_return < abs(latest["value/q"]),
            "flat": not self.reward_has_varied,
        }
        for symptom, is_present in symptoms.items():
            steps = self.steps_unwell[symptom] + len(episode.steps)
            self.steps_unwell[symptom] = steps * is_present
            if self.steps_unwell[symptom] >= PATIENCE_STEPS and symptom not in self.warned:
                self.warned.append(symptom)
                log.warning("Warning: %s", self.advice(symptom, dataset.config))

    def advice(self, symptom: str, config: Config) -> str:
        if symptom == "saturated":
            penalty = max(1e-3, 10 * config.actor.saturation_penalty)
            remedy = f"actor.saturation_penalty={penalty:g}"
            return (
                "the actions stay saturated, at their limits, where the actor can hardly learn. "
                "Unless full-on control is right here, try "
                f"{'algorithm=robust' if config.network.shared else remedy}."
            )
        if symptom == "runaway":
            return (
                f"Q has run away: the critics expect {self.curves.latest['value/q']:.3g}, but no "
                f"discounted return so far is larger than {self.largest_return:.3g} in size. "
                f"Try critics.learning_rate={config.critics.learning_rate / 3:.1g}"
                + (", or algorithm=robust." if config.algorithm != "robust" else ".")
            )
        is_clipped = (config.scaling.reward_min, config.scaling.reward_max) != (None, None)
        bounds = ", and scaling.reward_min and reward_max" if is_clipped else ""
        return (
            "the reward never varies, so there is nothing to learn from yet. Check the "
            f"environment's reward{bounds}. If it is only rare, explore more: try "
            f"noise.sigma={max(0.5, 2 * float(config.noise.sigma)):g} noise.correlations=[0.97]."
        )

    def state_dict(self) -> dict[str, Any]:
        names = ["steps_unwell", "warned", "largest_return", "first_outcome", "reward_has_varied"]
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
