"""How training departs from the actor's own action."""

from typing import Any, cast

import numpy as np

from ddpg_lightning.config.plugins import build_part
from ddpg_lightning.config.schema import NoiseConfig
from ddpg_lightning.envs.spaces.actions import ROULETTE_OFFSET, ActionAdapter
from ddpg_lightning.experience.noise import GaussianNoise, Noise, WarmupNoise, log_sigma
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.policy.operations import Actor
from ddpg_lightning.storage.part_state import restore_state, state_of

BELOW_ONE = 1 - 1e-6


class Explorer:
    def __init__(
        self, config: NoiseConfig, actions: ActionAdapter, rng: np.random.Generator
    ) -> None:
        self.config, self.actions, self.rng = config, actions, rng
        self.warmup_noise = WarmupNoise(actions.size, rng)
        # A discrete action's scores have no entropy that says how often it changes.
        self.entropy = config.entropy if actions.is_continuous else None
        self.sigma_network: Actor | None = None  # under `noise.entropy`, once the actor plays
        self.sigmas: np.ndarray | None = None
        self.noise: Noise
        if config.name == "gaussian":
            octaves = config.sigma_octaves if self.entropy is None else 0.0
            self.noise = GaussianNoise(actions.size, rng, float(config.sigma), octaves)
        else:
            self.noise = build_part("noise", config, actions.size, rng, methods=["reset", "sample"])

    def reset(self, values: Hyperparameters) -> None:
        self.scale, self.uniform_share = values.noise_scale, values.uniform_share
        if self.config.name == "gaussian":
            cast(GaussianNoise, self.noise).correlations = values.correlations
        self.warmup_noise.correlations = values.correlations
        self.warmup_noise.reset()
        self.noise.reset()
        self.sigmas = None

    def size_noise(self, inputs: np.ndarray) -> None:
        """Sets the learned σ for the actor's next action, if there is one."""
        if self.sigma_network:
            self.sigmas = np.exp(log_sigma(self.sigma_network(inputs)))

    def explore(self, intended: np.ndarray | None) -> np.ndarray:
        """The vector to act on and to store. `intended` is None during the warm-up."""
        always_uniform = intended is None and self.config.warmup == "uniform"
        if always_uniform or self.rng.random() < self.scale * self.uniform_share:
            return self.rng.uniform(-1, 1, self.actions.size)
        if intended is not None and self.sigmas is not None:
            noise = self.sigmas * self.added_noise() / float(self.config.sigma)
            return np.tanh(np.arctanh(intended.clip(-BELOW_ONE, BELOW_ONE)) + noise)
        noisy = self.warmup_noise.sample() if intended is None else intended + self.added_noise()
        return np.minimum(np.maximum(noisy, -1.0), 1.0)

    def explore_within(self, intended: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Adds noise to the action that a guard allows, since far past a limit it does nothing.

        All vectors past a limit have one outcome, so the critics are shown any of them.
        """
        vector, share = self.explore(intended.clip(low, high)), self.rng.random(len(intended))
        vector = np.where((vector < low) & (intended < low), low - share * (low + 1), vector)
        return np.where((vector > high) & (intended > high), high + share * (1 - high), vector)

    def added_noise(self) -> np.ndarray:
        noise, share = np.asarray(self.noise.sample()), self.config.share
        if self.scale != 1:
            noise = self.scale * noise
        return noise if share == 1 or self.rng.random() < share else np.zeros_like(noise)

    def action(self, vector: np.ndarray, allowed: np.ndarray | None = None) -> Any:
        if self.config.discrete == "roulette":
            if allowed is not None:  # which leaves the others no share of the wheel
                vector = np.where(allowed, vector.astype(float), -ROULETTE_OFFSET)
            return self.actions.roulette(vector, self.rng)
        return self.actions.best(vector)

    def redrawn(self, vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """All vectors that stand for one discrete action share its outcome, so show any of them."""
        if self.config.discrete == "redraw" and not self.actions.is_continuous:
            return self.actions.equivalent(vectors, rng).astype(np.float32)
        return vectors

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state, "noise": state_of(self.noise)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        restore_state(self.noise, state["noise"])
