"""What a shared policy file and its exports hold, say and refuse."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

from ddpg_lightning import load_policy
from ddpg_lightning.policy.export.onnx_file import policy_to_onnx
from ddpg_lightning.policy.file import policy_to_bytes, save_policy
from ddpg_lightning.storage.run_folder import RunFolder
from tests.envs.kinds import OBSERVATIONS
from tests.policy.made_up import made_up_policy
from tests.policy.test_actors import c_function
from tests.toys import Metered


class Licensed(Metered):
    def __init__(self, price=1.0, account=None):
        super().__init__(price=price)


ENV = f"{__name__}:Licensed"
ARGUMENTS = [
    "env.kwargs.account.key=sk-987654",
    "env.kwargs.account.user=ada-987654",
    "env.reset_options.start=0.987654",
    "env.randomize.price=[2.987654, 3.987654]",
    "env.wrappers={name: ClipReward, args: {min_reward: -2.987654}}",
]
PRIVATE = f"env.id={ENV}", *ARGUMENTS, "stop.max_episodes=4"


def test_arguments_and_observations_stay_in_the_run_folder(trained, command):
    run = trained(*PRIVATE)
    file = Path(shutil.copy(run / "policy.safetensors", "."))
    assert b"987654" not in file.read_bytes()
    assert "seen.samples" not in safetensors.numpy.load_file(file)
    for source, words in [(run, "64 real"), (run / "last.ckpt", "64 real"), (file, "drawn")]:
        for out in Path("out.c"), Path("out.onnx"):
            assert words in command("export", source, out).out
            assert b"sk-987654" not in out.read_bytes()
        metadata = onnxruntime.InferenceSession("out.onnx").get_modelmeta().custom_metadata_map
        assert json.loads(metadata["wrappers"])[0]["args"] == {"min_reward": "<withheld>"}


def test_evaluate_asks_for_each_argument_that_a_file_lacks(trained, command):
    run = trained(*PRIVATE)
    file, options = run / "policy.safetensors", ["--episodes=2", "--json", "--env", ENV]
    for argument in ARGUMENTS:
        others = [each for each in ARGUMENTS if each != argument]
        code, _, err = command("evaluate", file, *others, *options)
        assert (code, f"trained with {argument.partition('=')[0]}" in err) == (2, True), err
    whole = json.loads(command("evaluate", run, *options).out)["returns"]
    assert json.loads(command("evaluate", file, *ARGUMENTS, *options).out)["returns"] == whole
    assert command("evaluate", run / "last.ckpt", *options).code == 0
    code, _, err = command("evaluate", run, "--baseline", file)
    assert (code, "env.wrappers[0].args.min_reward" in err) == (2, True)


@pytest.mark.parametrize("observations", OBSERVATIONS)
def test_a_shared_file_exports_with_no_environment(command, observations):
    save_policy(made_up_policy(observations, "box"), RunFolder("."))
    for out in "out.c", "out.onnx":
        code, text, err = command("export", "policy.safetensors", out)
        assert (code, "on 256 observations drawn" in text) == (0, True), err


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["stop.max_episodes=1"], "is UNTRAINED"),
        (["stop.max_episodes=4", "require.length.max=5"], "BROKE the bound of at most 5 on length"),
        (PRIVATE, "It acts through ClipReward"),
    ],
)
def test_loading_and_exporting_say_what_is_amiss(trained, command, caplog, settings, words):
    file = trained(*settings) / "policy.safetensors"
    caplog.clear()
    load_policy(file)
    assert words in caplog.text
    assert words in command("export", file, "out.c").out
    assert words in Path("out.c").read_text()


def test_a_sound_policy_loads_in_silence(here, caplog):
    Path("sound").write_bytes(policy_to_bytes(made_up_policy("box", "box")))
    load_policy("sound")
    assert caplog.text == ""


def three_inputs(monkeypatch, dtype, actions, **memory):
    space = gymnasium.spaces.Box(-9, 9, (3,), dtype)
    monkeypatch.setitem(OBSERVATIONS, "three", (space, [[0.1, 0.7, 0.3], [0.4, -0.2, 0.9]]))
    return made_up_policy("three", actions, **memory)


BAD = np.nan, -np.nan, np.inf, -np.inf, 3e38  # the last overflows


@pytest.mark.parametrize("options", [["-Ofast"], ["-O2", "-ffinite-math-only"], ["-O0"]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_c_refuses_nan_and_infinity_under_fast_math(here, monkeypatch, dtype, options):
    act = c_function(three_inputs(monkeypatch, dtype, "discrete"), *options)
    action = np.full(1, 77, np.long)
    assert [act(np.array([0, 0, x], dtype).ctypes, action.ctypes) for x in BAD] == [1] * 5
    assert action == 77
    assert act(np.array([0, -0.0, 1e-42], dtype).ctypes, action.ctypes) == 0


def test_c_refuses_nan_for_a_choice_under_fast_math(here):
    act, action = c_function(made_up_policy("discrete", "box"), "-Ofast"), np.zeros(9, np.float32)
    assert [act(np.float32([x]).ctypes, action.ctypes) for x in BAD] == [1] * 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_marks_each_invalid_row(monkeypatch, dtype):
    session = onnxruntime.InferenceSession(
        policy_to_onnx(three_inputs(monkeypatch, dtype, "discrete"))
    )
    rows = np.array([[0, 0, x] for x in (*BAD, 1e25, 5)], dtype)
    assert session.run(["valid"], {"observation": rows})[0].tolist() == [False] * 6 + [True]


def test_onnx_marks_a_choice_that_is_no_option():
    policy = made_up_policy("discrete", "box")
    space, session = policy.observation_space, onnxruntime.InferenceSession(policy_to_onnx(policy))
    rows = space.start + np.array([-1, 0, space.n - 1, space.n])
    assert session.run(["valid"], {"observation": rows})[0].tolist() == [False, True, True, False]


def test_nan_does_not_enter_onnxs_state(monkeypatch):
    policy = three_inputs(monkeypatch, np.float32, "box", stack=2)
    inputs = {
        "observation": np.float32([[0, np.nan, 0], [0, 1, 0]]),
        "state": np.full((2, policy.state_size), 0.5, np.float32),
    }
    _, state, _, valid = onnxruntime.InferenceSession(policy_to_onnx(policy)).run(None, inputs)
    assert (valid.tolist(), (state == 0.5).all(axis=1).tolist()) == ([False, True], [True, False])
