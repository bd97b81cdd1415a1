"""The suite's eight tasks, and the medians that we aim at."""

from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks/results"


class Task(NamedTuple):
    config: str
    target_episodes: int
    target_seconds: int | None = None
    article_episodes: int | None = None

    @property
    def path(self) -> Path:
        return ROOT / f"configs/{self.config}.yaml"


TASKS = {
    "LunarLanderContinuous-v3": Task("lunar", 50, 60, 114),
    "LunarLander-v3": Task("lunar_discrete", 110, 80, 147),
    "BipedalWalker-v3": Task("walker", 120, 300, 165),
    "Pendulum-v1": Task("pendulum", 12, 8),
    "MountainCarContinuous-v0": Task("mountain_car_continuous", 10),
    "MountainCar-v0": Task("mountain_car", 70),
    "CartPole-v1": Task("cartpole", 90),
    "InvertedPendulum-v5": Task("inverted_pendulum", 200),
}
