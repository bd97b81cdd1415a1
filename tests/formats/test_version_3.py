"""A run with a config and a policy of version 3, and a checkpoint of 2. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

from ddpg_lightning import load_policy
from tests.helpers import rows


def test_a_run_acts_as_it_did_and_carries_on(command, here):
    shutil.copytree(Path(__file__).with_name("v3"), here, dirs_exist_ok=True)
    assert load_policy("run/last.ckpt")([1, 0, 0.5]) == pytest.approx([-0.003658], abs=1e-5)
    before = rows("run/episodes.csv")
    assert command("train", "--resume=run", "stop.max_episodes=5").code == 0
    after = rows("run/episodes.csv")
    assert (after[:3], len(after)) == (before, 5)
