"""Sweeps and searches that earlier releases wrote. Never regenerate them."""

import json
import shutil
from pathlib import Path

import optuna
import pytest

from ddpg_lightning import load_config
from ddpg_lightning.config.loading import PRESETS
from ddpg_lightning.config.yaml_text import dump_yaml, read_yaml
from ddpg_lightning.studies.workers import local
from tests.studies.conftest import WorkersInProcess

# The commands that made those of version 2.
SWEEP = ("sweep", "--config=robust.yaml", "--seeds=0-1", "--out=sweep")
TUNE = ("tune", "--config=robust.yaml", "--space=space.yaml", "--seeds=0", "--fresh-seeds=1")
TUNE += ("--trials=1", "--out=tune")
RUNS = Path("sweep/Pendulum-v1/robust")


@pytest.fixture(autouse=True)
def workers_in_process(monkeypatch):
    monkeypatch.setattr(local, "LocalWorkers", WorkersInProcess)


@pytest.fixture
def version_1(here):
    shutil.copytree(Path(__file__).with_name("v1"), here, dirs_exist_ok=True)


@pytest.fixture
def version_2(here, monkeypatch):
    """Under a release in which `robust` has lost one value, changed one and gained one."""
    shutil.copytree(Path(__file__).with_name("v2"), here, dirs_exist_ok=True)
    preset = read_yaml(PRESETS["robust"])
    preset["target"].pop("compression", None)
    preset["soft_update"]["tau"] = 0.77
    preset["gamma"] = 0.5
    Path("preset.yaml").write_text(dump_yaml(preset))
    monkeypatch.setitem(PRESETS, "robust", here / "preset.yaml")


def has_the_old_values(run):
    config = load_config(Path(run, "config.yaml"))
    return (config.target.compression, config.soft_update.tau, config.gamma) == (2, 0.15, 0.99)


def kept_values(outcome):
    [line] = [line for line in outcome.out.splitlines() if "keeps its old values" in line]
    return set(line.split())


def test_a_sweep_takes_another_seed_and_is_reported(command, version_1):
    outcome = command("sweep", "--config=tiny.yaml", "--seeds=0-1", "--out=sweep")
    assert (outcome.code, "1 already finished" in outcome.out) == (0, True)
    assert command("report", "sweep").code == 0
    assert "Pendulum-v1,td3,3 episodes,,2," in Path("sweep/report.csv").read_text()


def test_a_search_goes_on(command, version_1):
    arguments = ["--config=tiny.yaml", "--space=space.yaml", "--seeds=0", "--fresh-seeds=1"]
    assert command("tune", *arguments, "--trials=3", "--workers=1", "--out=tune").code == 0
    trials = optuna.load_study(study_name="tune", storage="sqlite:///tune/tune.db").trials
    assert [trial.value is not None for trial in trials] == [True] * 3
    assert trials[0].params == {"actor.learning_rate": pytest.approx(0.00125206538)}


def test_a_sweep_carries_on_with_the_values_that_it_began_with(command, version_2):
    finished = (RUNS / "seed-0/summary.json").stat().st_mtime_ns
    stopped = (RUNS / "seed-1/episodes.csv").read_text().splitlines()
    outcome = command(*SWEEP)
    assert (outcome.code, "1 already finished" in outcome.out) == (0, True)
    assert {"gamma=0.99", "target.compression=2.0", "soft_update.tau=0.15"} < kept_values(outcome)
    assert (RUNS / "seed-0/summary.json").stat().st_mtime_ns == finished
    resumed = (RUNS / "seed-1/episodes.csv").read_text().splitlines()
    # The first rows have their old times, so they were not played again.
    assert (len(stopped), len(resumed), resumed[:3]) == (3, 5, stopped)

    assert command(*SWEEP, "--seeds=2").code == 0
    assert has_the_old_values(RUNS / "seed-2")
    assert command("report", "sweep").code == 0
    assert "Pendulum-v1,robust,4 episodes,,3,,0," in Path("sweep/report.csv").read_text()


def test_a_key_newer_than_the_study_does_not_take_the_preset_s_value(command, version_2):
    stored = json.loads((RUNS / "variant.json").read_text())
    del stored["config"]["gamma"]
    (RUNS / "variant.json").write_text(json.dumps(stored))
    assert command(*SWEEP, "--seeds=2").code == 0
    assert has_the_old_values(RUNS / "seed-2")


def test_a_variant_that_joins_takes_the_study_s_values_but_for_its_own(command, version_2):
    Path("other.yaml").write_text(Path("robust.yaml").read_text() + "gamma: 0.9\n")
    assert command(*SWEEP, "--seeds=0", "--config=other.yaml").code == 0
    config = load_config(RUNS.with_name("other") / "seed-0/config.yaml")
    assert (config.soft_update.tau, config.gamma) == (0.15, 0.9)


def test_a_search_carries_on_with_the_values_that_it_began_with(command, version_2):
    outcome = command(*TUNE)
    assert (outcome.code, "done." in outcome.out) == (0, False)
    assert "target.compression=2.0" in kept_values(outcome)
    assert command(*TUNE, "--trials=2").code == 0
    assert has_the_old_values("tune/trials/Pendulum-v1/trial-1/seed-0")
    # The release that began it had put an unconfirmed winner here.
    best = load_config("tune/best.yaml")
    assert (best.actor.learning_rate, best.target.compression) == (4e-4, 2)


@pytest.mark.parametrize("arguments", [SWEEP, TUNE], ids=["sweep", "tune"])
def test_what_the_user_changes_is_still_refused(command, version_2, arguments):
    outcome = command(*arguments, "target.compression=null")
    assert (outcome.code, "compression was 2.0 and is now null." in outcome.err) == (2, True)
    file = Path("robust.yaml")
    file.write_text(file.read_text().replace("stop: {max_episodes: 4}", "gamma: 0.5"))
    outcome = command(*arguments)
    assert outcome.code == 2
    assert "gamma was 0.99 and is now 0.5; stop.max_episodes was 4 and is now null." in outcome.err
