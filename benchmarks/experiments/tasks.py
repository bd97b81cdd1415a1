"""The suite's eight tasks."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks/results"


class Task(NamedTuple):
    config: str
    article_episodes: int | None = None

    @property
    def path(self) -> Path:
        return ROOT / f"configs/{self.config}.yaml"


TASKS = {
    "LunarLanderContinuous-v3": Task("lunar", 114),
    "LunarLander-v3": Task("lunar_discrete", 147),
    "BipedalWalker-v3": Task("walker", 165),
    "Pendulum-v1": Task("pendulum"),
    "MountainCarContinuous-v0": Task("mountain_car_continuous"),
    "MountainCar-v0": Task("mountain_car"),
    "CartPole-v1": Task("cartpole"),
    "InvertedPendulum-v5": Task("inverted_pendulum"),
}
