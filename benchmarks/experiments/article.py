"""The article's claim: DelayDDPG solves three tasks in few episodes, whatever the seed."""

from collections.abc import Iterator

from experiments.sweeping import Variant
from experiments.tasks import TASKS

PRESETS = ("delay_ddpg", "delay_multi_ema", "ddpg")
SEEDS = {"LunarLanderContinuous-v3": 5, "LunarLander-v3": 5, "BipedalWalker-v3": 3}
BUDGET_IN_ARTICLES = 2  # times the episodes that the article reports
# The article has no figure for IntelAC on these.
INTEL_EPISODES = {"LunarLanderContinuous-v3": 500, "BipedalWalker-v3": 500}


def budget(env: str) -> int:
    return BUDGET_IN_ARTICLES * TASKS[env].article_episodes


def variants() -> Iterator[Variant]:
    for env, seeds in SEEDS.items():
        for preset in PRESETS:
            settings = [f"algorithm={preset}", f"stop.max_episodes={budget(env)}"]
            yield Variant(preset, TASKS[env].path, settings, range(seeds))
    for env, episodes in INTEL_EPISODES.items():
        settings = ["algorithm=intel_ac", f"stop.max_episodes={episodes}"]
        yield Variant("intel_ac", TASKS[env].path, settings, range(SEEDS[env]))
