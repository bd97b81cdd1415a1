"""Runs with a config and a policy of version 2, and a checkpoint of 1. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from ddpg_lightning import assemble, load_policy
from ddpg_lightning.storage.checkpoint import read_checkpoint
from tests.helpers import curves, rows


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


@pytest.mark.parametrize("name", ["run", "wrapped", "intel_ac"])
def test_a_run_carries_on_with_all_its_logs(command, name):
    logs = {file: Path(name, file).read_text() for file in ("episodes.csv", "evaluations.csv")}
    before, points = json.loads(Path(name, "summary.json").read_text()), curves(name)
    assert command("train", f"--resume={name}", "stop.max_episodes=10").code == 0

    assert all(Path(name, file).read_text().startswith(text) for file, text in logs.items())
    assert all(curves(name)[tag][: len(each)] == each for tag, each in points.items())
    after = json.loads(Path(name, "summary.json").read_text())
    assert (after["episodes"], after["updates"] > before["updates"]) == (10, True)
    assert after["best_return"] >= before["best_return"]


@pytest.mark.parametrize("name", ["run", "wrapped", "intel_ac"])
def test_the_replay_gives_the_transitions_that_it_held(name):
    stored = torch.load(f"{name}/last.ckpt")["ddpg_lightning"]["experience"]
    rows_held, added = stored["replay"]["rows"].numpy(), stored["replay"]["added"]
    dataset = assemble(f"{name}/config.yaml").dataset
    dataset.restore(read_checkpoint(Path(name, "last.ckpt"))["experience"])
    now = dataset.sampler().transitions(
        dataset.store.replay.indices(np.arange(len(dataset.store.replay)))
    )
    assert np.column_stack(now[:5]) == pytest.approx(np.roll(rows_held, -added, 0), abs=1e-3)
    if name == "wrapped":
        second = stored["second_buffer"]["replay"]["rows"]
        assert len(dataset.store.second_buffer.rows) == len(second) > 0


def test_a_solved_run_stays_solved_until_its_threshold_is_raised(command):
    assert "Solved after 1 episode" in command("train", "--resume=solved", "threads=2").out
    assert "Not solved" in command("train", "--resume=solved", "stop.threshold=0").out


def test_a_new_run_starts_from_an_old_one(command):
    settings = "--config=wrapped/config.yaml", "init_from=wrapped", "stop.max_episodes=1"
    assert command("train", *settings).code == 0


def test_the_best_policy_of_a_closing_evaluation_is_kept(command):
    """It came after the run's last checkpoint."""
    before = json.loads(Path("closed/summary.json").read_text())
    action = load_policy("closed")([1, 0, 0.5])
    assert before["best_return"] == before["final_return"]
    assert command("train", "--resume=closed", "threads=2").code == 0
    after = json.loads(Path("closed/summary.json").read_text())
    assert (after["best_return"], load_policy("closed")([1, 0, 0.5])) == (
        before["best_return"],
        action,
    )
    assert len(rows("closed/evaluations.csv")) == 2
