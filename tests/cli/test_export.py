import ctypes
import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest

from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.policy import operations
from ddpg_lightning.policy.file import policy_to_bytes
from tests.envs.kinds import ACTIONS, OBSERVATIONS
from tests.helpers import ROOT
from tests.policy.made_up import made_up_policy

STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]
KINDS = [*zip(OBSERVATIONS, ACTIONS, strict=True), ("nested", "discrete")]


def saved(policy):
    Path("made.safetensors").write_bytes(policy_to_bytes(policy))
    return "made.safetensors"


def compiled(path):
    """With no library at all, so that a dependency would fail to link."""
    alone = ["-shared", "-fPIC", "-ffreestanding", "-nostdlib", "-Wl,--no-undefined"]
    subprocess.run([*STRICT, *alone, "-fno-stack-protector", path, "-o", "it.so"], check=True)
    return ctypes.CDLL(str(Path("it.so").absolute()))


@pytest.mark.parametrize("pace", [{}, {"action_repeat": 2}, {"action_repeat": 2, "stack": 3}])
@pytest.mark.parametrize(("observations", "actions"), KINDS)
def test_every_kind_of_space_exports(command, observations, actions, pace):
    source = saved(made_up_policy(observations, actions, **pace))
    for name in "out.onnx", "out.c":
        code, out, err = command("export", source, name)
        assert (code, "acts as the policy does, on 7 real" in out) == (0, True), err
    subprocess.run([*STRICT, "-fsyntax-only", "out.c"], check=True)


def test_onnx_takes_a_dict_in_its_own_units(command, train_small):
    result = train_small("env.id=examples.heat_pump:HeatPump", "stop.max_episodes=2")
    assert command("export", result.run_dir, "pump.onnx").code == 0
    session = onnxruntime.InferenceSession("pump.onnx")
    shapes = {each.name: each.shape for each in session.get_inputs()}
    assert shapes == {
        "clock": ["batch", 2],
        "inside_celsius": ["batch"],
        "outside_celsius": ["batch"],
    }
    batch = {"inside_celsius": [18, 21, 24], "outside_celsius": [0, -3, 5], "clock": np.eye(3, 2)}
    (watts,) = session.run(["action"], {name: np.float32(x) for name, x in batch.items()})
    assert watts == pytest.approx(result.policy(batch), abs=0.1)
    ranges = json.loads(session.get_modelmeta().custom_metadata_map["observation_ranges"])
    assert ranges["clock"] == {"low": [-1, -1], "high": [1, 1]}
    assert 10 < ranges["inside_celsius"]["low"][0] < ranges["inside_celsius"]["high"][0] < 50


def test_c_runs_with_no_library_and_refuses_nan(command, train_small):
    result = train_small("env.id=Pendulum-v1", "stop.max_episodes=2")
    assert command("export", result.run_dir, "2 arms.c").code == 0
    act, torque = compiled("2 arms.c").policy_2_arms_act, np.zeros(1, np.float32)
    for observation in np.random.default_rng(0).normal(0, 4, (200, 3)).astype(np.float32):
        assert act(observation.ctypes, torque.ctypes) == 0
        assert torque == pytest.approx(result.policy(observation), abs=2e-5)
    assert act(np.float32([0, np.nan, 0]).ctypes, torque.ctypes) == 1


def test_users_names_stay_text(command):
    policy = made_up_policy("constant parts", "box")
    part = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    space = gymnasium.spaces.Dict({"*/ oops ??/\n": part, "/3": part, "action": part})
    policy.observations, policy.env.id = ObservationAdapter(space), "*/ $oops"
    assert [command("export", saved(policy), name).code for name in ("o.onnx", "o.c")] == [0, 0]
    assert compiled("o.c").o_act


@pytest.mark.parametrize("actions", ["box", "multi-discrete", "multi-binary"])
@pytest.mark.parametrize("name", ["out.onnx", "out.c"])
def test_a_file_that_acts_otherwise_is_not_written(command, monkeypatch, name, actions):
    source = saved(made_up_policy("box", actions))
    monkeypatch.setitem(operations.FUNCTIONS, "tanh", lambda x: -np.tanh(x))
    Path(name).write_text("the earlier export")
    code, _, err = command("export", source, name)
    assert (code, "nothing was written" in err) == (1, True)
    assert Path(name).read_text() == "the earlier export"


def test_with_no_compiler_it_says_that_the_file_is_unchecked(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    code, out, _ = command("export", saved(made_up_policy("box", "box")), "out.c")
    assert (code, "NOT checked" in out, Path("out.c").exists()) == (0, True, True)


def test_a_policy_of_format_1_is_checked_on_a_played_episode(command):
    assert "on 20 real" in command("export", ROOT / "tests/formats/v1/run", "old.onnx").out


def test_bad_input_gives_exit_2(command, monkeypatch):
    source = saved(made_up_policy("box", "box"))
    assert ".onnx or .c" in command("export", source, "out.pt").err
    monkeypatch.setitem(sys.modules, "onnx", None)
    code, _, err = command("export", source, "out.onnx")
    assert (code, 'pip install "ddpg-lightning[onnx]"' in err) == (2, True)
