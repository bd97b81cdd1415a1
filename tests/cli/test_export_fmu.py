import dataclasses
import zipfile
from pathlib import Path

import fmpy
import gymnasium
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu

from ddpg_lightning import Status, load_policy
from tests.cli.test_export import saved
from tests.cli.test_export_guard import MEMORY, on_a_plane
from tests.helpers import ROOT
from tests.policy.made_up import made_up_policy


class Opened:
    """An FMU, through the names of its ports."""

    def __init__(self, command, source, **parameters):
        code, out, err = command("export", source, "it.fmu")
        assert (code, "In FMPy it is valid, and acts as the policy" in out) == (0, True), err
        assert validate_fmu("it.fmu") == []
        model = fmpy.read_model_description("it.fmu")
        self.ports = {each.name: each.valueReference for each in model.modelVariables}
        self.fmu = fmpy.instantiate_fmu(
            str(fmpy.extract("it.fmu", Path("unzipped").absolute())), model
        )
        self.set(**parameters)
        self.fmu.setupExperiment(startTime=0)
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()

    def set(self, **values):
        self.fmu.setReal([self.ports[name] for name in values], list(values.values()))

    def get(self, name):
        getter = self.fmu.getInteger if name == "status" else self.fmu.getReal
        return getter([self.ports[name]])[0]


def test_it_swings_the_pendulum_up_in_closed_loop(command):
    policy = load_policy(ROOT / "policies/pendulum.safetensors")
    env = dataclasses.replace(policy.env, names=["x", "y", "speed"], action_names=["torque"])
    it = Opened(command, saved(dataclasses.replace(policy, env=env)))
    assert list(it.ports) == ["x", "y", "speed", "period", "torque", "status"]
    pendulum = gymnasium.make("Pendulum-v1")
    observation, _ = pendulum.reset(seed=3)
    assert observation[0] < 0
    for step in range(200):
        it.set(**dict(zip(env.names, observation, strict=True)))
        it.fmu.doStep(0.05 * step, 0.05)
        assert it.get("torque") == pytest.approx(policy(observation)[0], abs=1e-4)
        observation, *_ = pendulum.step([it.get("torque")])
    assert observation[0] > 0.98


def test_the_memory_moves_once_a_period_however_often_it_is_read(command, monkeypatch):
    policy = on_a_plane(monkeypatch, [], max_move=0.1, stack=2)
    it = Opened(command, saved(policy), period=0.3)
    for step, (x, y) in enumerate(np.random.default_rng(0).normal(size=(30, 2))):
        expected = policy([x, y])[0] if step % 3 == 0 else it.get("action")
        it.set(x=x, y=y)
        assert [it.get("action"), it.get("action")] == pytest.approx([expected] * 2, abs=1e-5)
        it.fmu.doStep(0.1 * step, 0.1)
        assert it.get("action") == pytest.approx(expected, abs=1e-5)
    with pytest.raises(FMICallException):
        it.fmu.doStep(3, 0.4)
    it.fmu.reset()
    it.set(x=1, y=1)
    assert it.get("action") == pytest.approx(policy.predict([1, 1])[0][0], abs=1e-5)


def test_it_switches_to_the_fallback_within_the_limits(command, monkeypatch):
    rules = [("x > 1", "fallback"), ("y < 0", {"action": {"max": 0.25}})]
    it = Opened(command, saved(on_a_plane(monkeypatch, rules)))
    for x, y, given, expected in [
        (2, 1, 0.75, (0.75, Status.FALLBACK)),
        (2, -1, 0.75, (0.25, Status.FALLBACK)),
        (2, 1, -9, (-1, Status.FALLBACK)),
        (np.nan, 1, 0.5, (-1, Status.INVALID)),
        (2, 1, np.nan, (-1, Status.INVALID)),
    ]:
        it.set(x=x, y=y, fallback_action=given)
        assert (it.get("action"), it.get("status")) == expected
    it.set(x=-7, y=0)
    assert it.get("status") == Status.UNFAMILIAR


def test_choices_and_awkward_names_make_valid_ports(command):
    policy = made_up_policy("nested", "multi-discrete", **MEMORY)
    names = ["status", '<a "b"> & $c\n', None, "period", "x"]
    env = dataclasses.replace(policy.env, names=names, action_names=["x", "*/ é"])
    it = Opened(command, saved(dataclasses.replace(policy, env=env)))
    assert list(it.ports)[1::2] == ['<a "b"> & $c\\n', "period", "period_", "*/ é"]
    assert it.get("x_") in (10, 11, 12)


def test_with_no_compiler_it_holds_sources(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "NOT checked" in command("export", saved(made_up_policy("box", "box")), "it.fmu").out
    held = zipfile.ZipFile("it.fmu").namelist()
    assert sorted(held) == ["modelDescription.xml", "sources/fmu.c", "sources/policy.c"]
