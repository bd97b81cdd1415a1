import gymnasium
import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.simulator import Simulator
from tests.toys import Drifting


def limited_to_five():
    return gymnasium.wrappers.TimeLimit(Drifting(), 5)


def consuming(settings):
    settings.pop("valve")
    return Drifting()


def test_the_time_limit_overrides_a_wrapper_of_the_users():
    simulator = Simulator(EnvConfig(f"{__name__}:limited_to_five", max_episode_steps=8))
    simulator.reset(0, "an episode")
    assert [simulator.step(np.zeros(1)).ends for _ in range(8)] == [False] * 7 + [True]


def test_a_constructor_cannot_change_the_configs_arguments():
    config = EnvConfig(f"{__name__}:consuming", kwargs={"settings": {"valve": 1}})
    Simulator(config)
    assert config.kwargs == {"settings": {"valve": 1}}
