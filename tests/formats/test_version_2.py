"""A run with a config and a policy of version 2. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

from ddpg_lightning import load_policy
from tests.helpers import rows


@pytest.fixture(autouse=True)
def saved(here):
    shutil.copytree(Path(__file__).with_name("v2"), here, dirs_exist_ok=True)


def test_a_policy_acts_as_it_did():
    policy = load_policy("run/last.ckpt")
    torques = [policy([1, 0, speed])[0] for speed in (0.5, 3, -3)]
    assert torques == pytest.approx([-0.027932, -0.027932, -0.033594], abs=1e-5)
    assert load_policy("run").seen.samples.shape[1] == 3


def test_a_run_resumes(command):
    assert command("train", "--resume=run", "stop.max_episodes=5").code == 0
    returns = [row["return"] for row in rows("run/episodes.csv")]
    assert returns == pytest.approx([-99.17, -126.91, -89.16, -105.14, -159.37], abs=0.5)
