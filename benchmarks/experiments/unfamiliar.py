"""How often a policy calls an observation unfamiliar: as it was trained, and under two faults."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
from experiments import insulin
from experiments.rows import Row
from experiments.sweeping import Variant
from experiments.tasks import ROOT

from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.storage.run_folder import RunFolder

SEEDS, STICKS_AT_STEP = range(3), 20
WRONG_QUANTILE = 0.05  # of the usual returns. An episode below it has gone wrong
CONDITIONS = ("usual", "changed plant", "stuck sensor")


class StuckSensor(gymnasium.ObservationWrapper):
    """One component, which the episode's seed picks, keeps its reading from an early step on."""

    def reset(self, *, seed=None, options=None):
        self.index, self.steps = seed % self.observation_space.shape[0], 0
        return super().reset(seed=seed, options=options)

    def observation(self, observation):
        if self.steps <= STICKS_AT_STEP:
            self.reading = observation[self.index]
        self.steps, observation = self.steps + 1, observation.copy()
        observation[self.index] = self.reading
        return observation


class InsulinRuns(Variant):
    def study(self, experiment: str) -> Path:
        return insulin.VARIANTS[0].study("insulin")


class Task(NamedTuple):
    variant: Variant
    change: str
    episodes: int


TASKS = [
    Task(Variant("pendulum", ROOT / "configs/pendulum.yaml", [], SEEDS), "env.kwargs.g=18", 60),
    Task(
        Variant("lander", ROOT / "configs/lunar.yaml", [], SEEDS),
        "env.kwargs={enable_wind: true, wind_power: 20}",
        60,
    ),
    Task(InsulinRuns("insulin pump", insulin.CONFIG, [], SEEDS), "env.disturb.gain=2", 15),
]


def measure(run: Path, task: Task) -> Row:
    """Each figure is: steps flagged, steps, episodes flagged, episodes. A fault counts only those
    episodes that went wrong. `ranges` is the same policy with the ranges of all training."""
    row: Row = {"seed": RunFolder(run).read_summary()["seed"]}
    changes = [], [task.change], ["env.wrappers=experiments.unfamiliar:StuckSensor"]
    for condition, overrides in zip(CONDITIONS, changes, strict=True):
        player, seen = open_saved(run, overrides=overrides).player, []
        player.actor = quickest_actor(list(player.policy.operations))
        score = player.play(range(task.episodes), lambda _, step, seen=seen: seen.append(step[0]))
        episodes = np.split(np.array(seen), np.cumsum(score.lengths)[:-1])
        if not overrides:
            least = np.quantile(score.returns, WRONG_QUANTILE)
        pairs = zip(episodes, score.returns, strict=True)
        episodes = [each for each, total in pairs if total < least or not overrides]
        policies = {"": player.policy, " ranges": dataclasses.replace(player.policy, familiar=())}
        for suffix, policy in policies.items():
            flagged = [int((policy.distance(each) > 1).sum()) for each in episodes]
            counts = sum(flagged), sum(map(len, episodes)), np.count_nonzero(flagged), len(episodes)
            row[condition + suffix] = " ".join(map(str, counts))
    return row
