"""Three of Gymnasium's tasks without their velocities, which RL Zoo gives its recurrent PPO."""

from typing import NamedTuple

import gymnasium
from experiments.sweeping import Variant
from gymnasium.spaces import Box


class Task(NamedTuple):
    id: str
    kept: list[int]  # components of the observation
    threshold: float
    reference: float  # the mean return of RL Zoo's recurrent PPO, and its steps
    reference_steps: int


TASKS = {
    "Pendulum": Task("Pendulum-v1", [0, 1], -200, -218, 100_000),
    "CartPole": Task("CartPole-v1", [0, 2], 500, 500, 100_000),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", [0], 91.5, 91.5, 300_000),
}
VARIANTS = [
    Variant(
        name,
        None,
        [
            *(f"env.id={__name__}:without_velocities", f"env.kwargs.task={name}", "policy.stack=2"),
            *(f"stop.threshold={task.threshold}", f"stop.max_steps={task.reference_steps // 5}"),
        ],
        range(3),
    )
    for name, task in TASKS.items()
]


def without_velocities(task: str) -> gymnasium.Env:
    env, kept = gymnasium.make(TASKS[task].id), TASKS[task].kept
    low, high = env.observation_space.low, env.observation_space.high
    space = Box(low[kept], high[kept])
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[kept], space)
