"""The article's claim: DelayDDPG solves three tasks in few episodes, whatever the seed."""

from collections.abc import Iterator

from experiments.sweeping import Variant
from experiments.tasks import TASKS

PRESETS = ("delay_ddpg", "delay_multi_ema", "ddpg")
SEEDS = {"LunarLanderContinuous-v3": 5, "LunarLander-v3": 5, "BipedalWalker-v3": 3}
BUDGET_IN_ARTICLES = 2  # times the episodes that the article reports
# The article has no figure for IntelAC on these.
INTEL_EPISODES = {"LunarLanderContinuous-v3": 500, "BipedalWalker-v3": 330}
WITH_AUTHORS_PARTS = "delay_ddpg, dense"
DENSE_WIDTHS = {"LunarLander-v3": 128, "BipedalWalker-v3": 64}  # the walker takes more steps
# The author multiplies the batch and the updates by 1 + the replay's fill, which ends near these.
GROWTH = {"LunarLander-v3": 1.25, "BipedalWalker-v3": 1.375}
DENSE_EPISODES, DENSE_SEEDS = 200, [0]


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
    for env, growth in GROWTH.items():
        args = f"args: {{width: {DENSE_WIDTHS[env]}}}"
        networks = [
            f"network.{part.lower()}={{name: 'experiments.dense:{part}', {args}}}"
            for part in ("Actor", "Critic")
        ]
        settings = [
            *("algorithm=delay_ddpg", f"stop.max_episodes={DENSE_EPISODES}", *networks),
            *(f"replay.batch_size={round(256 * growth)}", f"updates.per_step={growth}"),
        ]
        yield Variant(WITH_AUTHORS_PARTS, TASKS[env].path, settings, DENSE_SEEDS)
