import csv
import json
import subprocess
from pathlib import Path

import gymnasium
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from tests.helpers import small, small_parts

DIALS = (
    "env.id=tests.toys:Dials",
    "env.action_names=[left, null, low]",
    "require.movement.left.max=2",
    "stop.max_episodes=2",
)


def test_actions_have_their_names_and_their_own_movement(command, trained, caplog):
    arguments = ["--episodes=1", "--json", "--trace=one.csv", "--data=log.csv"]
    scores = json.loads(command("evaluate", trained(*DIALS), *arguments).out)
    rows = list(csv.DictReader(Path("one.csv").read_text().splitlines()))
    for name in "left", "action[1]", "low":
        moves = [abs(float(rows[n][name]) - float(rows[n - 1][name])) for n in range(1, 10)]
        assert scores["metrics"][f"movement.{name}"]["mean"] == pytest.approx(sum(moves) / 9, 1e-4)
    assert scores["require"][0]["mean"] == scores["metrics"]["movement.left"]["mean"]
    small_parts(*DIALS[:2], "data=log.csv")
    assert "Learning from 10 logged steps" in caplog.text


def test_the_c_file_has_their_names_and_limits(command, trained):
    assert command("export", trained(*DIALS), "dials.c").code == 0
    assert " *   [2] low: -1 to 1\n" in Path("dials.c").read_text()
    Path("main.c").write_text(
        '#include "dials.c"\nfloat low[] = DIALS_ACTION_LOW, high[] = DIALS_ACTION_HIGH;\n'
        "int main(void) { return DIALS_ACTION_LOW_ + 10 * (high[DIALS_ACTION_LEFT] - low[2]); }"
    )
    subprocess.run(["cc", "main.c", "-o", "main"], check=True)
    assert subprocess.run("./main").returncode == 22


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.action_names=[a, b]", "has 2 names, but the action has 1 component"),
        (
            "require.movement.valve.max=1",
            "no metric 'movement.valve', since the actions are action",
        ),
    ],
)
def test_a_wrong_name_is_refused(command, override, message):
    code, _, err = command("train", *small(override))
    assert (code, message in err) == (2, True), err


class Dosing(gymnasium.Env):
    """Gymnasium sorts these keys."""

    observation_space = Dict({"level": Box(0, 1), "flow": Box(0, 1, (2,))})
    action_space = Dict({"pump": Box(0, 1), "flush": Discrete(2)})

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, True, {}


@pytest.mark.parametrize(
    ("wrong", "message", "right"),
    [
        ("action_names=[pump, flush]", "'pump' to action.flush", "action_names=[flush, pump]"),
        ("action_names=[pump, drain]", "'pump' to action.flush", "action_names=[drain, pump]"),
        ("names=[level, in, out]", "is flow[0], flow[1], level", "names=[in, out, level]"),
    ],
)
def test_names_in_another_order_than_a_dicts_keys_are_refused(command, wrong, message, right):
    code, _, err = command("train", *small(f"env.id={__name__}:Dosing", f"env.{wrong}"))
    assert code == 2
    assert message in err
    small_parts(f"env.id={__name__}:Dosing", f"env.{right}")
