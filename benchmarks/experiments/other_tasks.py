"""`robust` on tasks outside the suite, and on its own in other units."""

from collections.abc import Iterator

import gymnasium
import numpy as np
from experiments.sweeping import Variant
from experiments.tasks import TASKS

SEEDS = range(3)
THRESHOLDS = {"Pendulum-v1": -200, "MountainCarContinuous-v0": 90, "CartPole-v1": 475}
OUTSIDE = ("Acrobot-v1", "InvertedDoublePendulum-v5", "Reacher-v5")
MOST_STEPS = 60_000


class OtherUnits(gymnasium.Wrapper):
    """Every other observation is 1000 x + 5000, and the rest are x / 1000."""

    def __init__(self, env: gymnasium.Env, reward: float) -> None:
        is_large = np.arange(env.observation_space.shape[0]) % 2 == 0
        factor, offset = np.where(is_large, 1e3, 1e-3), 5e3 * is_large
        space = gymnasium.spaces.Box(-np.inf, np.inf, factor.shape, np.float64)
        env = gymnasium.wrappers.TransformObservation(env, lambda x: factor * x + offset, space)
        super().__init__(gymnasium.wrappers.TransformReward(env, lambda r: reward * r))


def variants() -> Iterator[Variant]:
    budget = f"stop.max_steps={MOST_STEPS}"
    for env, threshold in THRESHOLDS.items():
        for reward in 0.001, 1000:
            wrapper = f"{{name: '{__name__}:OtherUnits', args: {{reward: {reward}}}}}"
            settings = [f"env.wrappers={wrapper}", f"stop.threshold={reward * threshold}", budget]
            yield Variant(f"rewards × {reward}", TASKS[env].path, settings, SEEDS)
    for env in OUTSIDE:
        yield Variant(env, None, [f"env.id={env}", budget], SEEDS)
