"""Brings logs into the agent's terms: through `env.wrappers`, and the policy's memory."""

import logging
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.endings import FINAL_OBSERVATION_KEYS
from ddpg_lightning.envs.see_through import VisibleTimeLimit
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.wrapping import Wrapping
from ddpg_lightning.errors import InputError, RunError
from ddpg_lightning.logs.episodes import Episodes, info_at
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.text import count_of

log = logging.getLogger(__name__)

CHANGED_ACTIONS = (
    "data: env.wrappers change the action, so a logged one is not the agent's. Take that wrapper "
    "out. Actions need no scaling or clipping here, and imitate can take the place of Residual."
)
# Wrappers look for these only to keep their own records.
PROBED_KEYS = "episode", "final_info", *FINAL_OBSERVATION_KEYS


class LoggedInfo(dict):
    """Notes the keys that are looked for in vain, since a default would be a wrong value."""

    def __init__(self, info: dict[str, Any], missed: set[str]) -> None:
        super().__init__(info)
        self.missed = missed

    def __contains__(self, key: object) -> bool:
        if not (is_there := super().__contains__(key)):
            self.missed.add(str(key))
        return is_there

    def __missing__(self, key: str) -> None:
        raise lacking_info(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def lacking_info(key: str) -> InputError:
    return InputError(
        f"data: env.wrappers read info[{key!r}], which the logs lack, so logged steps would not "
        f"be treated as live ones are. Add a column named {key}, or take that wrapper out."
    )


class Playback(gymnasium.Env):
    """Gives an episode's logged observations, rewards and infos, whatever it is told to do."""

    seen: np.ndarray
    rewards: np.ndarray
    terminated: bool
    infos: dict

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.missed: set[str] = set()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.received: list[np.ndarray] = []
        return spaces.unflatten(self.observation_space, self.seen[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        step = len(self.received)
        self.received.append(np.ravel(action))
        observation = spaces.unflatten(self.observation_space, self.seen[step + 1])
        terminated = self.terminated and step == len(self.rewards) - 1
        info = LoggedInfo(info_at(self.infos, step), self.missed)
        return observation, self.rewards[step], terminated, False, info


def through_wrappers(
    logs: Episodes,
    plant: Playback,
    wrappers: list[dict[str, Any]],
    observations: ObservationAdapter,
    time_limit: int | None,
) -> Episodes:
    """Returns the logs with the observations, rewards and terminations that the wrappers give."""
    try:
        env = Wrapping(wrappers)(VisibleTimeLimit(plant, time_limit) if time_limit else plant)
        episodes = []
        for seed, episode in enumerate(logs.each()):
            plant.seen, applied, plant.rewards, plant.terminated, plant.infos = episode
            episodes.append(replayed(env, plant, applied, observations, seed))
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(
            f"data: logs cannot pass through env.wrappers, which raised {error!r}. A wrapper may "
            "read a logged step's observation, action, reward and info, but no simulator's state."
        ) from error
    wrapped = Episodes.joined(episodes)
    if not np.isfinite(wrapped.rewards).all():
        raise InputError("data: env.wrappers make a logged reward NaN or infinite")
    if cut := len(logs.rewards) - len(wrapped.rewards):
        log.warning("data: leaving out %s after env.wrappers terminate.", count_of(cut, "step"))
    for key in sorted(plant.missed.difference(*logs.infos, PROBED_KEYS)):
        raise lacking_info(key)
    return wrapped


def replayed(
    env: gymnasium.Env, plant: Playback, applied: np.ndarray, flat: ObservationAdapter, seed: int
) -> Episodes:
    space = plant.action_space
    actions = applied.astype(space.dtype).reshape(-1, *(space.shape or ()))
    seen, rewards = [flat.flatten(env.reset(seed=seed)[0])], []
    for action in actions:
        observation, reward, terminated, *_ = env.step(action.copy())
        seen.append(flat.flatten(observation))
        rewards.append(float(np.asarray(reward).item()))
        if terminated:
            break
    if not np.array_equal(plant.received, actions.reshape(len(actions), -1)[: len(rewards)]):
        raise InputError(CHANGED_ACTIONS)
    return Episodes.one(seen, applied[: len(rewards)], rewards, bool(terminated), plant.infos)


def as_decisions(logs: Episodes, memory: PolicyMemory) -> Episodes:
    """Returns the logs as the policy's frames and decisions. Their actions must be vectors."""
    if not memory.context_size and memory.config.action_repeat == 1:
        return logs
    episodes, repeat = [], memory.config.action_repeat
    for number, (seen, vectors, rewards, terminated, infos) in enumerate(logs.each(), 1):
        held = vectors[::repeat].repeat(repeat, axis=0)[: len(vectors)]
        if (changed := (vectors != held).any(axis=1)).any():
            raise InputError(
                f"data: policy.action_repeat holds each action for {repeat} steps, but logged "
                f"episode {number:,} changes it at step {changed.argmax():,}"
            )
        state, frames, choices = np.zeros(memory.state_size), [], []
        for observation, vector in zip(seen[:-1:repeat], vectors[::repeat], strict=True):
            frames.append(memory.frame(state, observation))
            choices.append(choice := memory.choice_for(state, vector))
            memory.advance(state, observation, lambda _: choice)
            state[0] = 1  # the steps for which it is held are over
        frames.append(memory.frame(state, seen[-1]))
        summed = np.add.reduceat(rewards, np.arange(0, len(rewards), repeat))
        summed[-1] *= 1 if terminated else memory.last_decision_factor(len(rewards))
        episodes.append(
            Episodes.one(frames, choices, summed, terminated, infos if repeat == 1 else {})
        )
    return Episodes.joined(episodes)
