"""What evaluation asks of a process that holds simulators: ours, or a worker."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import SimulatorError, UserCodeError
from ddpg_lightning.evaluation.players import REPLAYED_STEPS, Player, Watch
from ddpg_lightning.evaluation.score import Score


class Played(NamedTuple):
    score: Score
    recording: EpisodeRecording | None
    watch: Watch | None  # as the episode left it, since a worker has its own copy


@dataclass(frozen=True)
class Play:
    """One episode, on the instance that is held as `role`."""

    role: str
    seed: int
    player: Player | None = None  # by default the one that is held for that role
    watch: Watch | None = None
    records: bool = False
    generation: int | None = None  # instances that have played for another are built anew
    notes_range: bool = False
    keeps_observations: bool = False

    def __call__(self, held: Held) -> Played:
        score, recording = (
            Score(),
            EpisodeRecording(self.seed, REPLAYED_STEPS) if self.records else None,
        )
        player = self.player or held[f"{self.role} player"]
        simulator = self.instance(held)
        player.play_episode(
            simulator,
            self.seed,
            score,
            self.watch,
            recording,
            self.notes_range,
            self.keeps_observations,
        )
        return Played(score, recording, self.watch)

    def instance(self, held: Held) -> Simulator:
        key = f"{self.role} generation"
        if held.setdefault(key, self.generation) != self.generation:
            held.drop(self.role)
            held[key] = self.generation
        try:
            simulator: Simulator = held[self.role]
        except UserCodeError as error:
            if self.generation is None:
                raise
            # It was built before, so this counts as a failed episode.
            raise SimulatorError(f"{error}, for an evaluation") from error.__cause__
        return simulator


def new_instance(
    role: str, seed: int, lender: str | None, how: dict[str, Any], held: Held
) -> Simulator:
    """Builds a simulator. With `lender`, it wraps that held instance's environment."""
    player, around = held[f"{role} player"], lender and held[lender]
    seed_generators(seed)  # a constructor may draw from them
    simulator: Simulator = player.simulator(around=around, **how)
    simulator.role = role
    return simulator


def repeats(role: str, recording: EpisodeRecording, held: Held) -> bool:
    return recording.repeats(held[role])


def cut_if_endless(steps: int, deadline: float, simulator: Simulator, outcome: Outcome) -> None:
    """Cuts a long episode after `deadline`, where no episode has ever ended."""
    if simulator.steps >= steps and time.time() >= deadline:
        simulator.cap = 0
