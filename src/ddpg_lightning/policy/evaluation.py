"""Play a policy without noise, several episodes side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.policy import Policy

MOST_SIDE_BY_SIDE = 10


class Played(NamedTuple):
    returns: list[float]
    lengths: list[int]


class Abandoned(Exception):
    """The caller gave up on the episodes under way."""


class Arena:
    """Keeps its simulators, since a user's own can be slow to build."""

    def __init__(self, build: Callable[[], Simulator], most: int = MOST_SIDE_BY_SIDE) -> None:
        self.build = build
        self.most = most
        self.simulators: list[Simulator] = []

    def play(
        self, policy: Policy, seeds: Sequence[int], gives_up: Callable[[], bool] = lambda: False
    ) -> Played:
        """One episode for each seed, with one batched forward pass for each step of them all."""
        while len(self.simulators) < min(self.most, len(seeds)):
            self.simulators.append(self.build())
        played = Played([0.0] * len(seeds), [0] * len(seeds))
        idle = list(self.simulators)
        waiting = list(reversed(range(len(seeds))))
        playing: list[tuple[int, Simulator, np.ndarray]] = []
        while waiting or playing:
            if gives_up():
                raise Abandoned
            while waiting and idle:
                episode, simulator = waiting.pop(), idle.pop()
                name = f"the evaluation episode with seed {seeds[episode]}"
                playing.append((episode, simulator, simulator.reset(seeds[episode], name)))

            vectors = policy.vectors(np.array([observation for _, _, observation in playing]))
            if np.isnan(vectors).any():
                raise RunError(f"the policy's action is NaN, {playing[0][1].place()}")
            still_playing = []
            for (episode, simulator, _), vector in zip(playing, vectors, strict=True):
                outcome = simulator.step(policy.actions.best(vector))
                played.returns[episode] += outcome.reward
                played.lengths[episode] += 1
                if outcome.terminated or outcome.truncated:
                    idle.append(simulator)
                else:
                    still_playing.append((episode, simulator, outcome.observation))
            playing = still_playing
        return played

    def close(self) -> None:
        while self.simulators:
            self.simulators.pop().close()
