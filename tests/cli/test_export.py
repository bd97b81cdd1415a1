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
from ddpg_lightning.policy import file, operations
from ddpg_lightning.policy.export.c_file import range_text
from ddpg_lightning.policy.file import policy_to_bytes
from tests.envs.kinds import ACTIONS, OBSERVATIONS
from tests.helpers import ROOT
from tests.policy.made_up import made_up_policy

STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O2"]
STRICT_CPP = ["g++", "-std=c++11", *STRICT[2:]]
KINDS = [*zip(OBSERVATIONS, ACTIONS, strict=True), ("nested", "discrete")]


def saved(policy):
    Path("made.safetensors").write_bytes(policy_to_bytes(policy))
    return "made.safetensors"


def compiled(path, *options):
    """With no library at all, so that a dependency would fail to link."""
    alone = ["-shared", "-fPIC", "-ffreestanding", "-nostdlib", "-Wl,--no-undefined"]
    alone += ["-fno-stack-protector", *options]
    subprocess.run([*STRICT, *alone, path, "-o", "it.so"], check=True)
    return ctypes.CDLL(str(Path("it.so").absolute()))


@pytest.mark.parametrize(
    "memory", [{}, {"action_repeat": 2}, {"action_repeat": 2, "stack": 3, "past_actions": True}]
)
@pytest.mark.parametrize(("observations", "actions"), KINDS)
def test_every_kind_of_space_exports(command, observations, actions, memory):
    source = saved(made_up_policy(observations, actions, **memory))
    for name in "out.onnx", "out.c":
        code, out, err = command("export", source, name)
        assert (code, "acts as the policy does, on 7 real" in out) == (0, True), err
    subprocess.run([*STRICT, "-fsyntax-only", "out.c"], check=True)
    subprocess.run([*STRICT_CPP, "-fsyntax-only", "-xc++", "out.c"], check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("more", [{}, {"max_move": 0.4, "stack": 2, "action_repeat": 2}])
def test_tracking_and_limited_moves_export(command, monkeypatch, dtype, more):
    space = gymnasium.spaces.Box(-9, 9, (3,), dtype)
    monkeypatch.setitem(OBSERVATIONS, "three", (space, [[0.1, 0.7, 0.3], [0.4, -0.2, 0.9]]))
    source = saved(made_up_policy("three", "box", track=[[0, 1], [2, 0]], **more))
    for name in "out.onnx", "out.c":
        assert "acts as the policy does" in command("export", source, name).out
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


# Names that Arduino.h takes for itself.
TAKEN = "min max abs constrain round radians degrees sq bit word byte F PI HIGH LOW INPUT OUTPUT B0"
ARDUINO = "".join(f"#define {name} @\n" for name in TAKEN.split())


def printed_by_cpp(prelude, real, observation, *objects):
    Path("main.cpp").write_text(
        f'#include <stdio.h>\n{ARDUINO}{prelude}\n#include "out.c"\n'
        f"int main() {{ {real} observation[] = {{{observation}}}, action[OUT_ACTION_SIZE];\n"
        'return out_act(observation, action) || printf("%f", action[0]) < 0; }'
    )
    subprocess.run([*STRICT_CPP, "main.cpp", *objects, "-o", "main"], check=True)
    return float(subprocess.check_output("./main"))


def test_cpp_includes_it_whole_or_links_it(command):
    policy = made_up_policy("box", "box")
    assert command("export", saved(policy), "out.c").code == 0
    expected = pytest.approx(policy([0.25])[0], abs=1e-5)
    assert printed_by_cpp("", "float", 0.25) == expected
    subprocess.run([*STRICT, "-c", "out.c"], check=True)
    assert printed_by_cpp("#define OUT_DECLARATIONS_ONLY", "float", 0.25, "out.o") == expected


def in_float64(monkeypatch, actions, **memory):
    space = gymnasium.spaces.Box(0, 100, (1,), np.float64)
    monkeypatch.setitem(OBSERVATIONS, "celsius", (space, [[18.1], [23.7]]))
    return made_up_policy("celsius", actions, **memory)


def test_float64_keeps_its_doubles_and_offers_floats(command, monkeypatch):
    policy = in_float64(monkeypatch, "matrix")
    assert (
        "passes in float too: #define OUT_ALL_FLOAT"
        in command("export", saved(policy), "out.c").out
    )
    expected = pytest.approx(policy([20.5])[0, 0], abs=1e-5)
    assert printed_by_cpp("", "double", 20.5) == expected
    assert printed_by_cpp("#define OUT_ALL_FLOAT", "float", 20.5) == expected
    subprocess.run([*STRICT, "-DOUT_ALL_FLOAT", "-c", "out.c"], check=True)
    header = "#define OUT_DECLARATIONS_ONLY\n"
    assert printed_by_cpp(header + "#define OUT_ALL_FLOAT", "float", 20.5, "out.o") == expected
    with pytest.raises(subprocess.CalledProcessError):
        printed_by_cpp(header, "double", 20.5, "out.o")


@pytest.mark.parametrize("actions", ["matrix", "integer", "discrete"])
def test_all_float_leaves_no_double(command, monkeypatch, actions):
    assert command("export", saved(in_float64(monkeypatch, actions, stack=2)), "out.c").code == 0
    assert compiled(
        "out.c", "-DOUT_ALL_FLOAT", "-Wdouble-promotion", "-Ddouble=@"
    ).out_act_all_float


def test_a_signal_that_float_would_lose_is_not_offered_in_float(command):
    out = command("export", saved(made_up_policy("pascals", "box")), "out.c").out
    assert "needs a 64-bit double" in out
    assert "[0] observation: 1000000000 to 1000000000.01\n" in Path("out.c").read_text()
    # The second is what a compiler for AVR says of itself.
    for options in ["-DOUT_ALL_FLOAT"], ["-U__SIZEOF_DOUBLE__", "-D__SIZEOF_DOUBLE__=4"]:
        done = subprocess.run([*STRICT, *options, "-c", "out.c"], capture_output=True, text=True)
        assert (done.returncode, "needs a 64-bit double" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "text"),
    [
        (-0.123456789, 8.0, np.float32, "-0.123457 to 8"),
        (101325.012345, 101325.512345, np.float64, "101325.012 to 101325.512"),
        (float(np.float32(0.1)), float(np.float32(0.1)), np.float32, "always 0.1"),
        (1e9 + 0.01, 1e9 + 0.01, np.float64, "always 1000000000.01"),
    ],
)
def test_a_range_has_the_digits_that_it_needs(low, high, dtype, text):
    assert range_text(low, high, dtype) == text


@pytest.mark.parametrize(
    ("wrapper", "note"),
    [
        (None, "It acts through Inner, Outer, which the file does not hold."),
        ("ClipAction", "It acts through Inner, Outer, ClipAction, which the file does not hold."),
        (
            "Residual",
            "Its action is a correction. Clip that of mine:pid to the actuator's limits, add it, "
            "and clip again. It acts through Inner, Outer, which the file does not hold.",
        ),
    ],
)
def test_each_wrapper_that_is_left_out_is_named(command, monkeypatch, wrapper, note):
    policy = made_up_policy("box", "box")
    policy.factory_wrappers = ("Inner", "Outer")
    policy.env.wrappers = [{"name": wrapper, "args": {"controller": "mine:pid"}}] if wrapper else []
    monkeypatch.setattr(file, "read_policy", lambda _: policy)
    for name in "out.c", "out.onnx":
        assert command("export", "any", name).out.splitlines()[-1] == note
    assert note in Path("out.c").read_text()
    about = onnxruntime.InferenceSession("out.onnx").get_modelmeta()
    assert about.description == note
    assert json.loads(about.custom_metadata_map["factory_wrappers"]) == ["Inner", "Outer"]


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
    assert command("export", source, name).code == 0
    earlier = Path(name).read_bytes()
    monkeypatch.setitem(operations.FUNCTIONS, "tanh", lambda x: -np.tanh(x))
    code, _, err = command("export", source, name)
    assert (code, "nothing was written" in err) == (1, True)
    assert Path(name).read_bytes() == earlier


def test_with_no_compiler_it_says_that_the_file_is_unchecked(command, monkeypatch):
    monkeypatch.setenv("PATH", "")
    code, out, _ = command("export", saved(made_up_policy("pascals", "box")), "out.c")
    assert (code, "NOT checked" in out, Path("out.c").exists()) == (0, True, True)
    assert '#error "This policy is not checked in float.' in Path("out.c").read_text()


def test_a_policy_of_format_1_is_checked_on_drawn_or_played_observations(command):
    run = ROOT / "tests/formats/v1/run"
    assert "on 256 observations drawn" in command("export", run, "old.c").out
    env = file.read_policy(run).env.id
    assert "on 20 real" in command("export", run, "old.onnx", "--env", env).out


def test_bad_input_gives_exit_2(command, monkeypatch):
    source = saved(made_up_policy("box", "box"))
    assert ".onnx or .c" in command("export", source, "out.pt").err
    monkeypatch.setitem(sys.modules, "onnx", None)
    code, _, err = command("export", source, "out.onnx")
    assert (code, 'pip install "ddpg-lightning[onnx]"' in err) == (2, True)
