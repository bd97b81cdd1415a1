"""Draws other goals for each decision, and asks the environment what they would have paid.

That is done while the episode's `info` and its instance are at hand, which may be in a worker. The
replay keeps the answers, and `hindsight.py` relabels from them.
"""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.envs.goals import ACHIEVED, DESIRED, GoalReward
from ddpg_lightning.envs.metrics import succeeded

GOALS = 8  # for each decision
FURTHEST = 200  # decisions ahead
# Of each goal: it was achieved this many decisions on; the decision's reward under it; and
# compute_reward's part of that at the last step, or ∞ where that is known to terminate.
AHEAD, REWARD, CLOSENESS = range(3)


class GoalStep(NamedTuple):
    desired_before: Any
    achieved: Any
    desired: Any
    info: Any
    reward: float
    terminated: bool


class Paid(NamedTuple):
    """A step's reward, in parts."""

    goal: Any  # the real one
    own: float  # compute_reward under that
    at_goal: float  # compute_reward, had the achieved goal been the desired one
    extra: float  # the rest, such as a cost of effort, which stays under another goal
    is_success: bool
    terminated: bool

    @property
    def relabelled(self) -> float:
        """The whole reward, had the achieved goal been the desired one."""
        return self.at_goal + self.extra

    @property
    def size(self) -> float:
        return max(abs(self.own), abs(self.at_goal))


class OtherGoals(NamedTuple):
    goals: np.ndarray  # [decisions, GOALS, 3]
    paid: list[Paid]  # for each step


def step_of(before: Any, observation: Any, info: Any, reward: float, terminated: bool) -> GoalStep:
    """Records a step with copies, since an environment may change its arrays in place."""
    if isinstance(info, Mapping):
        info = {
            key: each.copy() if isinstance(each, np.ndarray) else each for key, each in info.items()
        }
    achieved, desired = (copy.deepcopy(observation[key]) for key in (ACHIEVED, DESIRED))
    return GoalStep(before, achieved, desired, info, reward, terminated)


def paid_for(step: GoalStep, goal_reward: GoalReward) -> Paid:
    """Splits a step's reward. One that moved the goal may have paid by the old one or the new."""
    has_moved = not np.array_equal(step.desired_before, step.desired)
    goals = [step.desired_before, step.desired][: 1 + has_moved]
    paid = [(goal, goal_reward.reward(step.achieved, goal, step.info)) for goal in goals]
    goal, own = min(paid, key=lambda each: abs(each[1] - step.reward))
    at_goal = goal_reward.reward(step.achieved, step.achieved, step.info)
    is_success = own >= at_goal or succeeded(step.info)
    return Paid(goal, own, at_goal, step.reward - own, is_success, step.terminated)


def draw_other_goals(
    decisions: list[list[GoalStep]],
    goal_reward: GoalReward,
    clipped: Callable[[float], float],
    rng: np.random.Generator,
) -> OtherGoals:
    count = len(decisions)
    left = np.minimum(count - np.arange(count), FURTHEST)
    others = OtherGoals(np.zeros((count, GOALS, 3), np.float32), [])
    aheads = 1 + (rng.random((count, GOALS)) * left[:, None]).astype(int)
    for index, steps in enumerate(decisions):
        paid, last = [paid_for(step, goal_reward) for step in steps], steps[-1]
        others.paid.extend(paid)
        desired = paid[-1].goal
        ends_anyway = last.terminated and not goal_reward.ends(last.achieved, desired, last.info)
        answers = {}
        for ahead in set(aheads[index].tolist()):
            goal = decisions[index + ahead - 1][-1].achieved
            parts = [goal_reward.reward(step.achieved, goal, step.info) for step in steps]
            reward = sum(clipped(each.extra + part) for each, part in zip(paid, parts, strict=True))
            ends = ends_anyway or goal_reward.ends(last.achieved, goal, last.info)
            answers[ahead] = ahead, reward, math.inf if ends else parts[-1]
        others.goals[index] = [answers[ahead] for ahead in aheads[index].tolist()]
    return others
