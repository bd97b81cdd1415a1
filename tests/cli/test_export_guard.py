import dataclasses
import random
import subprocess

import gymnasium
import numpy as np
import onnxruntime
import pytest

from ddpg_lightning import Status
from ddpg_lightning.policy import guard
from tests.cli.test_export import STRICT, STRICT_CPP, compiled, saved
from tests.config.test_guard_rules import drawn_condition
from tests.envs.kinds import ACTIONS, OBSERVATIONS
from tests.policy.made_up import made_up_policy

MEMORY = {"action_repeat": 2, "stack": 2, "past_actions": True}


def on_a_plane(monkeypatch, rules, dtype=np.float32, actions="box", **memory):
    space = gymnasium.spaces.Box(-9, 9, (2,), dtype)
    monkeypatch.setitem(OBSERVATIONS, "plane", (space, [[-2, 1], [2, -1]]))
    policy = made_up_policy("plane", actions, **memory)
    env = dataclasses.replace(policy.env, names=["x", "y"])
    rules = [{"if": text, "then": then} for text, then in rules]
    return dataclasses.replace(
        policy, env=env, config=dataclasses.replace(policy.config, guard=rules)
    )


def exported(command, policy):
    for name in "out.onnx", "out.c":
        code, out, err = command("export", saved(policy), name)
        assert (code, "128 at the edges of its guard's rules" in out) == (0, True), err
    return onnxruntime.InferenceSession("out.onnx")


@pytest.mark.parametrize(
    ("observations", "condition", "actions", "then", "memory"),
    [
        ("box", "observation < 0.1", "scalar", {"action": {"max": -0.7}}, {"max_move": 0.3}),
        ("pascals", "observation > 1000000000.005", "matrix", {"action[2]": 0.1}, MEMORY),
        ("discrete", "observation == 10", "integer", {"action": {"min": 6}}, MEMORY),
        ("nested", "b[1] > a0", "multi-discrete", {"action[0]": 11}, MEMORY),
        ("bytes", "observation[0] > 9", "multi-binary", {"action[1]": 1, "action[2]": 0}, MEMORY),
        ("box", "observation >= 0", "discrete", {"action": -4}, {}),
        ("box", "1 < 2", "box", "fallback", MEMORY),
    ],
)
def test_every_kind_of_space_exports_its_guard(
    command, observations, condition, actions, then, memory
):
    policy = made_up_policy(observations, actions, **memory)
    names = ["a0", *[None] * 4] if observations == "nested" else []
    config = dataclasses.replace(policy.config, guard=[{"if": condition, "then": then}])
    env = dataclasses.replace(policy.env, names=names)
    exported(command, dataclasses.replace(policy, env=env, config=config))
    subprocess.run([*STRICT, "-fsyntax-only", "out.c"], check=True)
    subprocess.run([*STRICT_CPP, "-fsyntax-only", "-xc++", "out.c"], check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rules_apply_at_the_very_same_observations_under_fast_math(command, monkeypatch, dtype):
    rng = random.Random(0)
    texts = [drawn_condition(rng, 0, "+-*/") for _ in range(8)]
    texts += ["x * y + 0.1 * 3 <= 0.36", "x / 3 == y", "x + y <= 0.3", "x**2 - y * y == 0"]
    space = gymnasium.spaces.Box(0, 1, (len(texts),))
    monkeypatch.setitem(ACTIONS, "many", (space, None))
    rules = [(text, {f"action[{n}]": 0}) for n, text in enumerate(texts)]
    policy = on_a_plane(monkeypatch, rules, dtype, "many")
    session = exported(command, policy)
    tenths = (np.arange(-10, 11) / 10).astype(dtype)
    values = np.concatenate([tenths, np.nextafter(tenths[11:], dtype(9))])
    rows = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    applies = policy.guard.applies(rows.astype(float)).T
    assert ((policy(rows) == 0) == applies).all()
    assert ((session.run(["action"], {"observation": rows})[0] == 0) == applies).all()
    act, action = compiled("out.c", "-Ofast", "-march=native").out_act, np.zeros(space.shape, "f4")
    for row, expected in zip(rows, applies, strict=True):
        assert act(row.ctypes, action.ctypes) == 0
        assert ((action == 0) == expected).all(), row


def test_an_export_asks_for_the_fallback_and_limits_it(command, monkeypatch):
    rules = [("x > 1", "fallback"), ("y < 0", {"action": {"max": 0.25}})]
    session = exported(command, on_a_plane(monkeypatch, rules))
    rows = np.float32([[0, 0], [2, 1], [2, -1], [-7, 0], [0, np.nan]])
    expected = [Status.OK, Status.FALLBACK, Status.FALLBACK, Status.UNFAMILIAR, Status.INVALID]
    highest, statuses, valid = session.run(["highest", "status", "valid"], {"observation": rows})
    assert (statuses.tolist(), valid.tolist()) == (expected, [True, False, False, True, False])
    assert highest[:3, 0].tolist() == [1, 1, 0.25]
    library, action = compiled("out.c"), np.float32([0.75])
    assert [library.out_status(row.ctypes) for row in rows] == expected
    assert [library.out_act(row.ctypes, action.ctypes) for row in rows[[1, 2, 4]]] == [2, 2, 1]
    assert (library.out_limit(rows[1].ctypes, action.ctypes), action[0]) == (0, 0.75)
    assert (library.out_limit(rows[4].ctypes, action.ctypes), action[0]) == (1, 0.75)
    assert (library.out_limit(rows[2].ctypes, action.ctypes), action[0]) == (0, 0.25)
    assert library.out_limit(rows[2].ctypes, np.float32([np.nan]).ctypes) == 1
    assert library.out_act(rows[3].ctypes, action.ctypes) == 0  # unfamiliar, yet it acts


def test_a_limit_holds_where_float_stands_in_for_double(command, monkeypatch):
    policy = on_a_plane(monkeypatch, [("x < 9", {"action[0]": {"max": 0.1}})], np.float64, "matrix")
    exported(command, policy)
    library = compiled("out.c", "-DOUT_ALL_FLOAT", "-Wdouble-promotion", "-Ddouble=@")
    action = np.ones(4, np.float32)
    assert library.out_limit_all_float(np.float32([0, 0]).ctypes, action.ctypes) == 0
    assert 0.0999999 < float(action[0]) <= 0.1


@pytest.mark.parametrize("then", ["fallback", {"action": 1}])
@pytest.mark.parametrize("name", ["out.onnx", "out.c"])
def test_a_file_that_differs_only_at_an_edge_is_not_written(command, monkeypatch, name, then):
    source = saved(on_a_plane(monkeypatch, [("x < 0.3", then)]))
    monkeypatch.setitem(guard.OPERATORS, "<", np.less_equal)
    code, _, err = command("export", source, name)
    assert (code, "nothing was written" in err) == (1, True)
