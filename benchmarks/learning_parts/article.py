"""The article's claim: DelayDDPG solves three tasks in few episodes, whatever the seed."""

from collections.abc import Iterator

from learning_parts.experiments import Trial
from learning_parts.tasks import TASKS

PRESETS = ("delay_ddpg", "delay_multi_ema", "ddpg")
SEEDS = {"LunarLanderContinuous-v3": 5, "LunarLander-v3": 5, "BipedalWalker-v3": 3}
BUDGET_IN_ARTICLES = 2  # times the episodes that the article reports


def budget(env: str) -> int:
    return BUDGET_IN_ARTICLES * TASKS[env].article_episodes


def trials() -> Iterator[Trial]:
    for env, seeds in SEEDS.items():
        for seed in range(seeds):
            for preset in PRESETS:
                settings = [f"algorithm={preset}", f"stop.max_episodes={budget(env)}"]
                yield Trial(preset, TASKS[env].path, settings, seed)
