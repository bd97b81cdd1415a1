"""Who can play an evaluation: a policy, the user's controller, or chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.policy import Policy


@dataclass
class Game:
    """An episode under way."""

    number: int
    simulator: Simulator
    observation: np.ndarray
    memory: Any


class Player(Protocol):
    def begin(self, simulator: Simulator, seed: int) -> Any:
        """The memory of a new episode."""

    def act(self, games: Sequence[Game]) -> list[Any]:
        """An action for each."""


class PolicyPlayer:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def begin(self, simulator: Simulator, seed: int) -> np.ndarray:
        return np.zeros(self.policy.state_size)

    def act(self, games: Sequence[Game]) -> list[Any]:
        """One batched forward pass for them all."""
        policy, flat = self.policy, np.array([game.observation for game in games])
        if policy.state_size:
            vectors, states = policy.advance(flat, np.array([game.memory for game in games]))
            for game, state in zip(games, states, strict=True):
                game.memory = state
        else:
            vectors = policy.vectors(flat)
        if np.isnan(vectors).any():
            raise RunError(f"the policy's action is NaN, {games[0].simulator.place()}")
        return [policy.actions.best(vector) for vector in vectors]


class ControllerPlayer:
    def __init__(self, name: str) -> None:
        self.make = ControllerMaker(name, "baseline")

    def begin(self, simulator: Simulator, seed: int) -> Any:
        return self.make(simulator.actions)

    def act(self, games: Sequence[Game]) -> list[Any]:
        return [game.memory(game.simulator.controllers_observation()) for game in games]


class RandomPlayer:
    def begin(self, simulator: Simulator, seed: int) -> np.random.Generator:
        # With the seed alone, it would draw the very numbers that the environment does.
        return np.random.default_rng([seed, 1])

    def act(self, games: Sequence[Game]) -> list[Any]:
        actions = games[0].simulator.actions
        return [actions.best(game.memory.uniform(-1, 1, actions.size)) for game in games]
