"""Brings logs into the agent's terms: through `env.wrappers`, and the policy's memory."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.see_through import Clock
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.wrapping import Wrapping
from ddpg_lightning.errors import InputError, RunError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.policy.memory import Memory

CHANGED_ACTIONS = (
    "data: env.wrappers change the action, so a logged one is not the agent's. Take that wrapper "
    "out. Actions need no scaling or clipping here, and imitate can take the place of Residual."
)


class Playback(gymnasium.Env):
    """Gives an episode's logged observations, whatever it is told to do."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.seen = self.rewards = np.zeros(0)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.received: list[Any] = []
        return spaces.unflatten(self.observation_space, self.seen[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self.received.append(np.ravel(action))
        observation = spaces.unflatten(self.observation_space, self.seen[len(self.received)])
        return observation, self.rewards[len(self.received) - 1], False, False, {}


def through_wrappers(
    logs: Episodes,
    plant: Playback,
    wrappers: list[Any],
    observations: ObservationAdapter,
    time_limit: int | None,
) -> Episodes:
    """Only the observations change. The rewards stay as they were logged."""
    space, episodes = plant.action_space, []
    try:
        env = Wrapping(wrappers)(Clock(plant, time_limit) if time_limit else plant)
        for seed, (plant.seen, applied, plant.rewards, terminated) in enumerate(logs.each()):
            actions = applied.astype(space.dtype).reshape(-1, *(space.shape or ()))
            seen = [observations.flatten(env.reset(seed=seed)[0])]
            seen += [observations.flatten(env.step(action.copy())[0]) for action in actions]
            if not np.array_equal(plant.received, actions.reshape(len(actions), -1)):
                raise InputError(CHANGED_ACTIONS)
            episodes.append(Episodes.one(seen, applied, plant.rewards, terminated))
    except (InputError, RunError):
        raise
    except Exception as error:
        raise InputError(
            f"data: logs cannot pass through env.wrappers, which raised {error!r}"
        ) from error
    return Episodes.joined(episodes)


def as_decisions(logs: Episodes, memory: Memory) -> Episodes:
    """Observations become frames. `logs` has vectors for its actions."""
    if not memory.context_size and memory.config.action_repeat == 1:
        return logs
    episodes, repeat = [], memory.config.action_repeat
    for number, (seen, vectors, rewards, terminated) in enumerate(logs.each(), 1):
        if (
            changed := (vectors != vectors[::repeat].repeat(repeat, axis=0)[: len(vectors)]).any(
                axis=1
            )
        ).any():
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
        episodes.append(Episodes.one(frames, choices, summed, terminated))
    return Episodes.joined(episodes)
