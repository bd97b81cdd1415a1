"""Runs and studies that 1653828 made, with each thing a checkpoint can hold. Never regenerate them.

`expected.json` has the actions and returns that the same release gave.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
import pytorch_lightning as pl
import torch

from ddpg_lightning import load_policy, resume
from ddpg_lightning.studies.workers import local
from tests.helpers import curves, rows
from tests.studies.conftest import WorkersInProcess

SAVED = Path(__file__).with_name("v3")
EXPECTED = json.loads((SAVED / "expected.json").read_text())
GOAL = {"achieved_goal": np.float32([0.5, -0.25]), "desired_goal": np.float32([0, 0.75])}


@pytest.fixture(autouse=True)
def saved(here, monkeypatch):
    shutil.copytree(SAVED, here, dirs_exist_ok=True)
    monkeypatch.setattr(local, "LocalWorkers", WorkersInProcess)


def numbers(tensors):
    """The distinct values, so that a change of layout or of names does not matter."""
    return {value for tensor in tensors for value in tensor.flatten().tolist()}


def adam_state(optimizers, name):
    return numbers(state[name] for each in optimizers for state in each["state"].values())


def learned_state(weights, optimizers):
    moments = {name: adam_state(optimizers, name) for name in ("step", "exp_avg", "exp_avg_sq")}
    return moments | {"weights": numbers(weights.values())}


def stored_state(name):
    checkpoint = torch.load(f"{name}/last.ckpt")
    return learned_state(checkpoint["state_dict"], checkpoint["optimizer_states"])


class StateAtStart(pl.Callback):
    def on_train_start(self, trainer, agent):
        optimizers = [each.state_dict() for each in trainer.optimizers]
        self.state = learned_state(agent.state_dict(), optimizers)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_acts_scores_and_exports_as_it_did(command, name):
    observation = GOAL if name == "hindsight" else np.float32([0.5, -0.25])
    for file in "policy.safetensors", "last.ckpt":
        action = load_policy(f"{name}/{file}")(observation)
        assert action == pytest.approx(EXPECTED[name][file], abs=1e-5)
    scores = json.loads(command("evaluate", name, "--json", "--episodes=2").out)
    assert scores["returns"] == pytest.approx(EXPECTED[name]["returns"], abs=1e-3)
    assert "acts as the policy does" in command("export", name, "policy.onnx").out


def test_a_policy_file_alone_keeps_the_kwargs_that_it_holds(command):
    shutil.copy("embedding/policy.safetensors", "shared.safetensors")
    arguments = "shared.safetensors", "--env=saved_parts:Tank"
    scores = json.loads(command("evaluate", *arguments, "--json", "--episodes=2").out)
    assert scores["returns"] == pytest.approx(EXPECTED["embedding"]["returns"], abs=1e-3)
    assert "acts as the policy does" in command("export", *arguments, "policy.c").out


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_resumes_from_its_weights_and_optimiser_state(name):
    Path("log.csv").unlink()  # the checkpoint holds the logs
    before, episodes, points = stored_state(name), rows(f"{name}/episodes.csv"), curves(name)
    summary = json.loads(Path(name, "summary.json").read_text())
    start = StateAtStart()
    resume(name, [f"stop.max_episodes={len(episodes) + 2}"], progress=False, callbacks=[start])

    for part, values in before.items():
        assert values <= start.state[part], f"some of the saved {part} was not restored"
    after = stored_state(name)
    assert min(after["step"]) > min(before["step"])
    assert max(after["step"]) > max(before["step"])
    assert len(after["weights"] - before["weights"]) > len(before["weights"]) / 4
    assert np.isfinite(list(after["weights"])).all()
    assert rows(f"{name}/episodes.csv")[:-2] == episodes
    assert all(curves(name)[tag][: len(each)] == each for tag, each in points.items())
    assert json.loads(Path(name, "summary.json").read_text())["updates"] > summary["updates"]


def test_a_sweep_still_knows_a_run_that_was_resumed(command):
    (run,) = Path("sweep").glob("*/*/seed-0")
    for _ in range(2):  # the second reads a checkpoint of today's
        (run / "summary.json").unlink()
        resume(run, progress=False)
    outcome = command("sweep", "--config=tank.yaml", "--seeds=0", "--out=sweep")
    assert (outcome.code, "1 already finished" in outcome.out) == (0, True)


@pytest.mark.parametrize("name", ["embedding", "bounds", "intel_ac", "own_networks"])
def test_a_new_run_starts_from_it(command, name):
    settings = f"--config={name}/config.yaml", f"init_from={name}", "stop.max_episodes=1"
    assert command("train", *settings).code == 0


def test_a_sweep_takes_another_seed_and_is_reported(command):
    outcome = command("sweep", "--config=tank.yaml", "--seeds=0-1", "--out=sweep")
    assert (outcome.code, "1 already finished" in outcome.out) == (0, True)
    assert command("report", "sweep").code == 0
    assert "saved_parts:Tank,robust,5 episodes,,2," in Path("sweep/report.csv").read_text()


def test_a_search_goes_on(command):
    arguments = "--config=tank.yaml", "--space=space.yaml", "--seeds=0", "--fresh-seeds=1"
    assert command("tune", *arguments, "--trials=2", "--workers=1", "--out=tune").code == 0
    trials = optuna.load_study(study_name="tune", storage="sqlite:///tune/tune.db").trials
    assert [trial.value is not None for trial in trials] == [True] * 2
    assert trials[0].params == {"actor.learning_rate": pytest.approx(0.00125206538)}
