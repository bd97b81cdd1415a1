"""A small plant, its logs, and a reader that needs no agent."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from ddpg_lightning import load_config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.logs.reading import read_logs

HERE = __name__
TANK = f"env.id={HERE}:Tank", "env.names=[level,wanted]"
USUAL = "level", "wanted", "action", "reward"


class Tank(gymnasium.Env):
    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = np.float32(self.np_random.uniform(-1, 1, 2)), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] += 0.25 * action[0]
        self.age += 1
        reward = -abs(float(self.state[0] - self.state[1]))
        return self.state.copy(), reward, False, self.age == 50, {"wear": 0.5}


def distance(observation, action, next_observation):
    return -np.abs(next_observation[:, 0] - next_observation[:, 1])


def effort(observation, action, next_observation):
    return -action[:, 0]


def steps(episodes=3, length=8):
    """Each episode raises the level by 0.125 a step, from its own number towards 9."""
    return [
        {
            **{"episode": episode, "step": step, "time": 2 * step},
            **{"level": (level := episode + step / 8), "wanted": 9, "action": 0.5},
            **{"reward": level + 0.125 - 9, "terminated": int(step == length - 1)},
        }
        for episode in range(episodes)
        for step in range(length)
    ]


def text(rows, *columns, **renamed):
    header = [renamed.get(name, name) for name in columns]
    lines = [header, *([row[name] for name in columns] for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def read(content, *overrides):
    """`content` is a file's text or bytes, or its path."""
    if not isinstance(path := content, Path):
        path = Path("log.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    settings = dict(each.split("=", 1) for each in [*TANK, f"data.files={path}", *overrides])
    config = load_config(None, [f"{key}={value}" for key, value in settings.items()])
    simulator = Simulator(config.env)
    description = simulator.description()
    simulator.close()
    return read_logs(config.data, config.env, description, config.replay.capacity)


def assert_whole(logs):
    """The logs are all of `steps()`."""
    levels = np.arange(24) / 8
    assert logs.lengths.tolist() == [8, 8, 8]
    assert logs.terminated.all()
    assert logs.observations.tolist() == [[level, 9] for level in levels]
    assert logs.actions.tolist() == [[0.5]] * 24
    assert logs.rewards.tolist() == (levels + 0.125 - 9).tolist()
