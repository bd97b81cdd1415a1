"""A Minari dataset must be of this environment, and whole."""

import sys
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box
from minari.data_collector import EpisodeBuffer

from ddpg_lightning import InputError
from tests.helpers import small_parts
from tests.logs.tanks import HERE, Tank, read
from tests.logs.test_rewards import under
from tests.start.goals import Bits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SPACES = {"observation_space": Tank.observation_space, "action_space": Tank.action_space}
EPISODE = {
    "observations": np.float32([[0, 1], [0.25, 1], [0.5, 1]]),
    "actions": np.float32([[1], [1]]),
    "rewards": [-7.0, -5.0],
    "terminations": [False, False],
    "truncations": [False, True],
    "infos": {"wear": [100.0, 1.0, 2.0]},
}


@pytest.fixture
def write(here, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(here))

    def write(changes=(), **settings):
        episode = EpisodeBuffer(**EPISODE | dict(changes))
        minari.create_dataset_from_buffers("tank-v0", [episode], **SPACES | settings)
        return Path("tank-v0")

    return write


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_rewards_and_infos(write, storage):
    doubles = {"observations": EPISODE["observations"].astype(float)}
    path = write(doubles, data_format=storage, observation_space=Box(-1e38, 1e38, (2,), float))
    assert read(path).rewards.tolist() == [-7, -5]
    assert read(path, under("Worn")).rewards.tolist() == [-8, -7]
    assert read(path, f"data.reward={HERE}:distance").rewards.tolist() == [-0.75, -0.5]


@pytest.mark.parametrize("kind", ["observation", "action"])
def test_other_bounds_are_another_environment(write, kind):
    path = write(**{f"{kind}_space": Box(-2, 2, SPACES[f"{kind}_space"].shape)})
    with pytest.raises(InputError, match=rf"Its {kind} space is Box\(-2.0, 2.0"):
        read(path)


def test_the_same_spaces_under_another_name(write, monkeypatch):
    for name, entry in ("Tank-v0", f"{HERE}:Tank"), ("Vat-v0", f"{__name__}:Tank"):
        spec = gymnasium.envs.registration.EnvSpec(name, entry)
        monkeypatch.setitem(gymnasium.registry, name, spec)
    path = write(env="Vat-v0")
    assert read(path, "env.id=Vat-v0").lengths.tolist() == [2]
    with pytest.raises(InputError, match="another environment: Vat-v0, not Tank-v0"):
        read(path, "env.id=Tank-v0")


@pytest.mark.parametrize("name", ["main_data.hdf5", "metadata.json"])
def test_a_damaged_dataset(write, name):
    file = write() / "data" / name
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match="'tank-v0', which may be damaged"):
        read(Path("tank-v0"))


def test_a_missing_storage(write, monkeypatch):
    path = write(data_format="arrow")
    monkeypatch.delitem(sys.modules, "minari.dataset._storages.arrow_storage")
    monkeypatch.setitem(sys.modules, "pyarrow.dataset", None)
    with pytest.raises(InputError, match=r"ddpg-lightning\[parquet\]"):
        read(path)


class Weighted(Bits):
    def compute_reward(self, achieved, desired, info):
        return info.get("weight", 1) * super().compute_reward(achieved, desired, info)


def test_relabelling_gives_compute_reward_each_steps_info(write):
    bits = np.eye(3, 8, dtype=np.int8).cumsum(axis=0, dtype=np.int8)
    episode = {
        "observations": {"achieved_goal": bits, "desired_goal": np.ones_like(bits)},
        "actions": np.array([1, 2]),
        "rewards": [0.0, 0.0],
        "infos": {"weight": np.array([9.0, 3, 5])},
    }
    write(episode, observation_space=Bits.observation_space, action_space=Bits.action_space)
    settings = f"env.id={__name__}:Weighted", "data=tank-v0", "replay.hindsight=true"
    block, changed = small_parts(*settings).dataset.sampler().relabelled(np.ones(20, int), 1)
    assert set(block.rewards[changed]) == {5}
