"""A tank with a leak, its controllers, and its logs."""

from pathlib import Path

import gymnasium
import numpy as np

LENGTH = 20
COLUMNS = ["data.observations=[level, wanted]", "data.actions={valve: [0, 4]}", "data.given=wanted"]
PAID = "data.reward=tests.plant.tank:reward"


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Box(0, 4, (1,))

    def __init__(self, gain=0.25):
        self.gain = gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.level, self.wanted), self.age = self.np_random.uniform(1.5, 2.5, 2), 0
        return np.float32([self.level, self.wanted]), {}

    def step(self, action):
        self.level = 0.75 * self.level + self.gain * action[0] + self.np_random.normal(0, 0.01)
        self.age += 1
        seen, info = np.float32([self.level, self.wanted]), {"power": 2 * float(action[0])}
        return seen, -abs(self.level - self.wanted), False, self.age == LENGTH, info


def reward(observation, action, next_observation):
    return -np.abs(next_observation[:, 0] - observation[:, 1])


def sluggish(observation):
    return [1.5 + 0.5 * (observation[1] - observation[0])]


def logged(dither=0.4, episodes=20, seed=0, **kwargs):
    """Each episode's observations, actions and rewards."""
    tank, rng = Tank(**kwargs), np.random.default_rng(seed)
    for episode in range(episodes):
        seen, actions, rewards = [tank.reset(seed=100 * seed + episode)[0]], [], []
        for _ in range(LENGTH):
            actions.append(np.clip(sluggish(seen[-1]) + rng.normal(0, dither, 1), 0, 4))
            observation, paid, *_ = tank.step(actions[-1])
            seen.append(observation)
            rewards.append(paid)
        yield np.array(seen), np.array(actions), np.array(rewards)


def write_logs(path, late=0, **settings):
    lines = ["episode,level,wanted,valve,reward,power"]
    for episode, (seen, actions, rewards) in enumerate(logged(**settings)):
        rows = np.column_stack([seen[:-1], np.roll(actions, late), rewards, 2 * actions])
        lines += [",".join(map(str, [episode, *row])) for row in [*rows, seen[-1]]]
    Path(path).write_text("\n".join(lines))
    return f"data={path}"
