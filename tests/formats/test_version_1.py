"""Files that version 1 of each format wrote. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import load_config, load_policy
from tests.helpers import curves, rows


@pytest.fixture(autouse=True)
def saved(here):
    shutil.copytree(Path(__file__).with_name("v1"), here, dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("file", "torque"), [("policy.safetensors", -0.052077), ("last.ckpt", -0.269207)]
)
def test_a_policy_acts_as_it_did(file, torque):
    action = load_policy(f"run/{file}")(np.array([1, 0, 0.5], np.float32))
    assert action == pytest.approx([torque], abs=1e-5)


def test_a_run_scores_as_it_did(command):
    outcome = command("evaluate", "run", "--json", "--episodes=2")
    assert json.loads(outcome.out)["returns"] == pytest.approx([-114.264, -93.770], abs=0.01)


def test_a_config_keeps_its_values():
    config = load_config("run/config.yaml")
    assert (config.gamma, config.network.hidden, config.warmup_episodes) == ("auto", [8], 5)
    assert (config.replay.dual.threshold, config.loss.learn_weights) == (0.1, True)
    assert (config.algorithm, config.target.compression) == ("robust", None)


def test_a_run_resumes(command):
    assert command("train", "--resume=run", "stop.max_episodes=5").code == 0
    returns = [row["return"] for row in rows("run/episodes.csv")]
    assert returns == pytest.approx([-117.33, -133.5, -104.57, -122.14, -171.19], abs=0.5)
    assert [step for step, _ in curves("run")["train/return"]] == [2020, 2040, 2060, 2080, 2100]
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["updates"], summary["auto"]) == (320, {"gamma": 0.865964})
