"""Finds a wrapper whose output depends on the data of earlier episodes, whatever it is called."""

import contextlib
import copy
import enum
import pickle
from collections import deque
from typing import Any

import gymnasium
import numpy as np

from ddpg_lightning.envs.layers import TRANSPARENT, running_statistics, wrappers_within
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import SimulatorError

STEPS = 20


def refuse_running_statistics(simulator: Simulator) -> None:
    """Give the wrappers two pasts, and see whether one episode then comes out in two ways."""
    wrappers = [w for w in wrappers_within(simulator.env) if not isinstance(w, TRANSPARENT)]

    def play(seed: int, states: list[dict[str, Any]]) -> list[Any]:
        for wrapper, state in zip(wrappers, states, strict=True):
            put_back(vars(wrapper), copy.deepcopy(state))
        rng, actions, seen = np.random.default_rng(seed), simulator.actions, []
        with simulator.playing(seed, "the check of its wrappers"):
            for _ in range(STEPS):
                outcome = simulator.step(simulator.action_for(rng.uniform(-1, 1, actions.size)))
                seen.append((outcome.observation.tolist(), outcome.reward))
                if outcome.ends:
                    break
        return seen

    def after(seed: int) -> list[dict[str, Any]]:
        play(seed, start)
        return list(map(numbers_held, wrappers))

    if not any(start := list(map(numbers_held, wrappers))):
        return
    rebuilds, simulator.rebuilds = simulator.rebuilds, False
    with contextlib.suppress(SimulatorError):
        one, other = after(1), after(2)
        for index, wrapper in enumerate(wrappers):
            if pickle.dumps(one[index]) != pickle.dumps(other[index]):
                mixed = [*one[:index], other[index], *one[index + 1 :]]
                if play(3, mixed) != (usual := play(3, one)) and play(3, one) == usual:
                    raise running_statistics(wrapper)
    simulator.rebuilds = rebuilds


def numbers_held(wrapper: Any) -> dict[str, Any]:
    return copy.deepcopy({name: each for name, each in vars(wrapper).items() if is_numbers(each)})


def put_back(holder: dict[Any, Any], state: dict[Any, Any]) -> None:
    """Restores saved attributes in place, since the simulator may share these objects."""
    for name, value in state.items():
        held: Any = holder.get(name)
        if isinstance(held, np.ndarray) and held.flags.writeable and held.shape == np.shape(value):
            held[...] = value
        elif type(held) is type(value) and isinstance(held, list | deque):
            held.clear()
            held.extend(state[name])
        elif type(held) is type(value) and (isinstance(held, dict) or hasattr(held, "__dict__")):
            put_back(*(each if isinstance(each, dict) else vars(each) for each in (held, value)))
        else:
            holder[name] = value


def is_numbers(value: Any, depth: int = 3) -> bool:
    """Returns whether a value is safe to copy. Anything else may be a handle on the simulator."""
    if type(value) in (int, float, bool) or isinstance(value, np.number | np.ndarray):
        return True
    if isinstance(value, gymnasium.Env | enum.Enum | type):
        return False
    parts = getattr(value, "__dict__", None) or value
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    is_group = isinstance(parts, list | tuple | deque)
    return is_group and depth > 0 and all(is_numbers(each, depth - 1) for each in parts)
