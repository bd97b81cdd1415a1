"""Checks, before training, that relabelling would give what the environment really gives.

It plays a few random steps, moves the environment's goal to where they led, and plays them again.
"""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.envs.checks import CHECK, SEEDS
from ddpg_lightning.envs.goals import (
    CHANGED_GOALS,
    DESIRED,
    GoalPlaces,
    GoalReward,
    find_goals,
    goal_owner,
    have_same_goals,
    watched,
)
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.experience.other_goals import GoalStep, paid_for, step_of
from ddpg_lightning.experience.reward_guard import TOLERANCE

STEPS = 20
IGNORES_GOAL = "compute_reward does not follow the goal that is passed to it"
REWARD_DIFFERS = "the reward depends on the goal in a way that compute_reward does not show"
OBSERVATION_DIFFERS = f"the observation depends on the goal, apart from its {DESIRED}"


class CheckedGoals(NamedTuple):
    places: GoalPlaces
    is_verified: bool = False  # under a moved goal
    pays_extra: bool = False  # beyond compute_reward, on steps that do not terminate
    ending_closeness: float = -math.inf  # at which reaching the moved goal terminated


class GoalEpisode(NamedTuple):
    steps: list[GoalStep]
    observations: list[np.ndarray]  # flat


class WrappedGoals(Exception):
    """A wrapper outside `compute_reward` changes the goals."""


def check_goals(held: Held) -> CheckedGoals | str | None:
    """Returns the checked goals, None if there are none, or why they cannot be relabelled."""
    simulator = held["training"]
    if not isinstance(places := find_goals(simulator.env), GoalPlaces):
        return places
    verdict: CheckedGoals | str = CheckedGoals(places)
    for seed in range(SEEDS):  # an episode may fail, or be at its goal throughout
        try:
            verdict = check_episode(simulator, seed, places)
        except SimulatorError:
            continue
        except WrappedGoals:
            return CHANGED_GOALS
        if verdict != IGNORES_GOAL:
            break
    return verdict


def check_episode(simulator: Simulator, seed: int, places: GoalPlaces) -> CheckedGoals | str:
    first = play(simulator, seed)
    goal_reward = GoalReward(simulator.env)
    paid = [paid_for(step, goal_reward) for step in first.steps]
    if all(each.own == each.at_goal for each in paid):
        return IGNORES_GOAL
    tolerance = TOLERANCE * max(each.size for each in paid)
    pays_extra = any(abs(each.extra) > tolerance and not each.terminated for each in paid)
    unverified = CheckedGoals(places, False, pays_extra)
    if goal_attribute(simulator) is None:
        return unverified

    goal = first.steps[-1].achieved
    relabelled = [
        each.extra + goal_reward.reward(step.achieved, goal, step.info)
        for step, each in zip(first.steps, paid, strict=True)
    ]
    moved = play(simulator, seed, goal)
    count = min(len(first.steps), len(moved.steps))
    rewards, before = ([step.reward for step in each.steps[:count]] for each in (moved, first))
    if rewards == before:  # the move did not reach the reward
        return unverified
    if not have_same_states(first, moved, places):
        problem = OBSERVATION_DIFFERS
    elif not np.allclose(rewards, relabelled[:count], rtol=0, atol=tolerance):
        problem = REWARD_DIFFERS
    else:
        last = moved.steps[count - 1]
        ends = last.terminated and not first.steps[count - 1].terminated
        closeness = paid_for(last, GoalReward(simulator.env)).own if ends else -math.inf
        return CheckedGoals(places, True, pays_extra, closeness)
    again = play(simulator, seed)  # or the difference may be noise that the seed does not fix
    repeats = [step.reward for step in again.steps[:count]] == before
    return problem if repeats and have_same_states(first, again, places) else unverified


def play(simulator: Simulator, seed: int, goal: Any = None) -> GoalEpisode:
    """Random actions, the same each time. With a `goal`, it stops where that no longer holds."""
    played, rng, ends = GoalEpisode([], []), np.random.default_rng(0), False
    with (
        simulator.playing(seed, CHECK),
        goal_moved(simulator, goal) as desired,
        watched(goal_owner(simulator.env)) as unwrapped,
    ):
        while not ends and simulator.steps < STEPS:
            action = simulator.action_for(rng.uniform(-1, 1, simulator.actions.size))
            flat, reward, terminated, ends = simulator.step(action)
            seen = simulator.raw_observation
            if not (unwrapped and have_same_goals(unwrapped[-1], seen)):
                raise WrappedGoals
            played.steps.append(step_of(desired, seen, simulator.info, reward, terminated))
            played.observations.append(flat.copy())
            desired = played.steps[-1].desired
            ends |= goal is not None and not is_same_goal(desired, goal)
    return played


def goal_attribute(simulator: Simulator) -> str | None:
    """The name of the environment's array that holds the goal, if exactly one does."""
    desired, attributes = simulator.raw_observation[DESIRED], vars(simulator.env.unwrapped)
    names = [name for name, each in attributes.items() if is_same_goal(each, desired)]
    return names[0] if len(names) == 1 else None


@contextlib.contextmanager
def goal_moved(simulator: Simulator, goal: Any) -> Iterator[Any]:
    """Puts `goal` in place of the environment's own for a while. Gives the goal in force."""
    if goal is None or (name := goal_attribute(simulator)) is None:
        yield copy.deepcopy(simulator.raw_observation[DESIRED])
        return
    attributes = vars(simulator.env.unwrapped)
    original, attributes[name] = attributes[name], np.array(goal, attributes[name].dtype)
    try:
        yield goal
    finally:
        attributes[name] = original


def is_same_goal(value: Any, goal: Any) -> bool:
    is_alike = isinstance(value, np.ndarray) and value.shape == np.shape(goal)
    return is_alike and value.dtype.kind in "biuf" and np.allclose(value, goal, atol=1e-7)


def have_same_states(first: GoalEpisode, second: GoalEpisode, places: GoalPlaces) -> bool:
    """Whether their observations agree, but for the desired goal."""
    return all(
        np.allclose(np.delete(one, places.desired), np.delete(other, places.desired), atol=1e-5)
        for one, other in zip(first.observations, second.observations, strict=False)
    )
