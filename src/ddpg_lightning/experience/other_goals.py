"""Draws other goals for each decision, and asks the environment what they would have paid.

That is done while the episode's `info` and its instance are at hand, which may be in a worker. The
replay keeps the answers, and `hindsight.py` relabels from them.
"""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.config.bounds import SUCCESS
from ddpg_lightning.envs.goals import ACHIEVED, DESIRED, GoalReward
from ddpg_lightning.envs.metrics import with_success

GOALS = 8  # for each decision
FURTHEST = 200  # decisions ahead
# Of each goal: it was achieved this many decisions on; the decision's reward under it; and
# compute_reward's part of that at the last step, or ∞ where that is known to terminate.
AHEAD, REWARD, CLOSENESS = range(3)


class Step(NamedTuple):
    desired_before: Any
    achieved: Any
    desired: Any
    info: Any
    reward: float
    terminated: bool


class OtherGoals(NamedTuple):
    goals: np.ndarray  # [decisions, GOALS, 3]
    # compute_reward under the real goal: the most at a step that went on, and at a termination
    # that may have been a success.
    closest_ongoing: float
    closest_ending: float


def step_of(before: Any, observation: Any, info: Any, reward: float, terminated: bool) -> Step:
    """With copies, since an environment may change its arrays in place."""
    if isinstance(info, Mapping):
        info = {
            key: each.copy() if isinstance(each, np.ndarray) else each for key, each in info.items()
        }
    achieved, desired = (copy.deepcopy(observation[key]) for key in (ACHIEVED, DESIRED))
    return Step(before, achieved, desired, info, reward, terminated)


def draw_other_goals(
    decisions: list[list[Step]],
    goal_reward: GoalReward,
    clipped: Callable[[float], float],
    rng: np.random.Generator,
) -> OtherGoals:
    count = len(decisions)
    left = np.minimum(count - np.arange(count), FURTHEST)
    goals = np.zeros((count, GOALS, 3), np.float32)
    aheads = 1 + (rng.random((count, GOALS)) * left[:, None]).astype(int)
    ongoing = ending = -math.inf
    for index, steps in enumerate(decisions):
        real, last = [real_goal(step, goal_reward) for step in steps], steps[-1]
        desired, closeness = real[-1]
        ends_anyway = last.terminated and not goal_reward.ends(last.achieved, desired, last.info)
        if not last.terminated:
            ongoing = max(ongoing, closeness)
        elif not isinstance(last.info, Mapping) or with_success(last.info).get(SUCCESS, True):
            ending = closeness
        answers = {}
        for ahead in set(aheads[index].tolist()):
            goal = decisions[index + ahead - 1][-1].achieved
            parts = [goal_reward.reward(step.achieved, goal, step.info) for step in steps]
            # What the step paid beyond compute_reward, such as a cost of effort, stays.
            reward = sum(
                clipped(step.reward - own + part)
                for step, (_, own), part in zip(steps, real, parts, strict=True)
            )
            ends = ends_anyway or goal_reward.ends(last.achieved, goal, last.info)
            answers[ahead] = ahead, reward, math.inf if ends else parts[-1]
        goals[index] = [answers[ahead] for ahead in aheads[index].tolist()]
    return OtherGoals(goals, ongoing, ending)


def real_goal(step: Step, goal_reward: GoalReward) -> tuple[Any, float]:
    """With its reward. Where a step moves the goal, it may have paid by the old one or the new."""
    has_moved = not np.array_equal(step.desired_before, step.desired)
    goals = [step.desired_before, step.desired][: 1 + has_moved]
    paid = [(goal, goal_reward.reward(step.achieved, goal, step.info)) for goal in goals]
    return min(paid, key=lambda each: abs(each[1] - step.reward))
