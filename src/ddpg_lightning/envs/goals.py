"""An environment with goals, by Gymnasium-Robotics' convention."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs import layers
from ddpg_lightning.envs.endings import true_ending
from ddpg_lightning.envs.spaces.images import is_image
from ddpg_lightning.envs.spaces.observations import leaves
from ddpg_lightning.errors import UserCodeError

ACHIEVED, DESIRED = KEYS = "achieved_goal", "desired_goal"
CHANGED_GOALS = "a wrapper changes the goals in the observation"


class GoalPlaces(NamedTuple):
    """The columns of the two goals in the flat observation."""

    achieved: np.ndarray
    desired: np.ndarray


def goal_owner(env: Any) -> Any:
    """The outermost layer that has goals and a `compute_reward` of its own, if any has."""
    for layer in *layers.wrappers_around(env), env.unwrapped:
        is_own = hasattr(type(layer), "compute_reward") or "compute_reward" in vars(layer)
        if is_own and has_goals(getattr(layer, "observation_space", None)):
            return layer
    return None


def has_goals(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and set(KEYS) <= space.spaces.keys()


@contextlib.contextmanager
def watched(layer: Any) -> Iterator[list[Any]]:
    """Gives a list that takes the observation of each of its steps."""
    step, own, results = layer.step, vars(layer).get("step"), []

    def noted(action: Any) -> Any:
        results.append(copy.deepcopy(true_ending(result := step(action))[0]))
        return result

    vars(layer)["step"] = noted
    try:
        yield results
    finally:
        del vars(layer)["step"]
        vars(layer).update({"step": own} if own else {})


def have_same_goals(first: Any, second: Any) -> bool:
    return all(np.allclose(first[key], second[key], rtol=1e-5, atol=1e-7) for key in KEYS)


def find_goals(env: Any) -> GoalPlaces | str | None:
    """Where the goals lie. Text says why an environment that has goals cannot be relabelled."""
    if (owner := goal_owner(env)) is None:
        return None
    space = env.observation_space
    if not has_goals(space) or any(space[key] != owner.observation_space[key] for key in KEYS):
        return CHANGED_GOALS
    if not all(space[key].shape is not None for key in KEYS):
        return "a goal is not an array"
    if is_image(space[ACHIEVED]) or is_image(space[DESIRED]):
        return "a goal is an image"
    sizes = [
        sum(spaces.flatdim(leaf) for _, leaf in leaves(part, ()) if not is_image(leaf))
        for part in space.values()
    ]
    places = dict(zip(space, np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))
    if len(places[ACHIEVED]) != len(places[DESIRED]):
        return f"{ACHIEVED} and {DESIRED} differ in size"
    return GoalPlaces(places[ACHIEVED], places[DESIRED])


class GoalReward:
    """Asks the environment what a step would have given under some goal."""

    def __init__(self, env: Any) -> None:
        self.owner = goal_owner(env)
        self.knows_endings = hasattr(self.owner, "compute_terminated")
        self.takes_batches: bool | None = None

    def reward(self, achieved: Any, desired: Any, info: Any) -> float:
        return self.ask("compute_reward", achieved, desired, info)

    def ends(self, achieved: Any, desired: Any, info: Any) -> bool:
        if self.knows_endings:
            try:
                return bool(self.ask("compute_terminated", achieved, desired, info))
            except UserCodeError as error:  # a base class may only declare it
                if not isinstance(error.__cause__, NotImplementedError):
                    raise
                self.knows_endings = False
        return False

    def ask(self, name: str, achieved: Any, desired: Any, info: Any) -> float:
        """Calls a goal method of the environment, such as `compute_reward`, for one step.

        Some such methods take only batches, which is how Stable-Baselines3 calls them.
        """
        function, first_error = getattr(self.owner, name), None
        for as_batch in (False, True) if self.takes_batches is None else (self.takes_batches,):
            arguments = achieved, desired, info
            try:
                answer = function(
                    *(np.array([each]) for each in arguments) if as_batch else arguments
                )
                number = float(np.asarray(answer).item())
            except Exception as error:
                first_error = first_error or error
                continue
            if not np.isfinite(number):
                first_error = ValueError(f"it gave {number}")
                break
            self.takes_batches = as_batch
            return number
        raise UserCodeError(
            f"the environment's {name} raised {first_error!r}. "
            "replay.hindsight=false trains without it."
        ) from first_error
