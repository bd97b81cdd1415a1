"""Audits of policies that are written by hand, so that the right answers are known."""

import base64
import dataclasses
import hashlib
import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from ddpg_lightning import load_config
from ddpg_lightning.audit import evidence, plots
from ddpg_lightning.audit.maps import opposed
from ddpg_lightning.audit.responses import Responder, with_readings
from ddpg_lightning.config.bounds import Bound, bound_text
from ddpg_lightning.config.loading import config_to_yaml
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.policy.file import save_policy
from ddpg_lightning.policy.operations import Operation
from ddpg_lightning.policy.policy import Policy, Seen
from ddpg_lightning.storage.run_folder import RunFolder
from tests.control.plants import Tank
from tests.envs.kinds import ACTIONS, OBSERVATIONS
from tests.helpers import ROOT
from tests.policy.made_up import made_up_policy

HERE = "tests.audit.test_audit"
TANK = {
    "env.id": f"{HERE}:Vessel",
    "env.names": ["level", "wanted"],
    "env.action_names": ["valve"],
    "env.metrics.height": "max",
    "baseline": f"{HERE}:gentle",
    "require.height.max": 1.6,
}


class Vessel(Tank):
    """With a `leak` near −1, it starts too high."""

    def __init__(self, leak=0.0, fails_on=None):
        super().__init__(leak, length=10)
        self.fails_on = fails_on

    def reset(self, *, seed=None, options=None):
        if seed == self.fails_on:
            raise RuntimeError("<b>no solution</b>")
        return super().reset(seed=seed, options=options)

    def step(self, action):
        *rest, _ = super().step(action)
        spills = self.leak < -0.9999
        height = 9 if spills else abs(self.level)
        return *rest, {"height": height, "spills": spills, "net": spills - 0.01}


def gentle(observation):
    level, wanted = observation
    return [wanted + 0.1 * (wanted - level)]


def wide_open(observation):
    return [2]


def written(weights=(-1, 2), record=None, **settings):
    """A run whose policy sets the valve to `weights` · observation. (−1, 2) is deadbeat."""
    config = load_config(None, TANK | settings)
    simulator = Simulator(config.env)
    simulator.close()
    operations = [
        Operation("affine", (np.zeros(2), np.ones(2))),
        Operation("linear", (np.float32(weights)[:, None] / 2, np.zeros(1, np.float32))),
    ]
    if simulator.actions.half_range[0] != 2:
        operations[1] = Operation("linear", (np.zeros((2, 1), "f"), np.ones(1, "f")))
    seen = Seen(-np.ones(2), np.ones(2), np.eye(2))
    spaces = simulator.observations, simulator.actions
    folder = RunFolder.create(dataclasses.replace(config, run_dir="run"))
    folder.config.write_text(config_to_yaml(config))
    save_policy(
        Policy(operations, *spaces, config.env, config.policy, seen, **record or {}), folder
    )
    return folder.path


@pytest.fixture
def audited(command, monkeypatch):
    """The exit code and the JSON. It draws no pictures."""
    for name in "margins_plot", "trace_plot", "maps_plot":
        monkeypatch.setattr(plots, name, lambda *_: b"")

    def run(*arguments, steps=5000):
        code, _, err = command("audit", *arguments, f"--steps={steps}")
        assert Path("run/audit.json").exists(), err
        return code, json.loads(Path("run/audit.json").read_text())

    return run


def replayed(command, line):
    _, *words = shlex.split(line)
    words = [word for word in words if not word.startswith("--trace")]
    return json.loads(command(*words, "--json").out)


def response(report, name):
    (found,) = (r for r in report["maps"]["actions"][0]["responses"] if r["input"] == name)
    (swept,) = (each for each in report["maps"]["inputs"] if each["name"] == name)
    return found, np.array(swept["values"])


def test_a_deadbeat_controller_leads_and_has_thinner_margins(audited, command):
    code, report = audited(written(), steps=8000)
    (verdict,), kinds = report["usual"]["agent"]["bounds"], report["margins"]["kinds"]
    assert (code, verdict["outside"], verdict["episodes"]) == (0, 0, 100)
    assert verdict["outside_interval"][1] == pytest.approx(1 - 0.025 ** (1 / 100))
    assert report["usual"]["lead"]["won"] == 100
    assert kinds["delay"]["lead"] == {"holds_to": None, "fails_at": 1, "why": ["lead"]}
    assert kinds["high_gain"]["agent"]["fails_at"] == 3  # where its pole, (1 − gain) / 2, is −1
    assert "The baseline holds to" in report["findings"][0]["text"]
    assert report["budget"]["spent"] <= 8000
    digest = hashlib.sha256(Path("run/policy.safetensors").read_bytes()).hexdigest()
    assert report["policy"]["sha256"] == digest
    for kind in "delay", "noise":
        level = kinds[kind]["levels"][-1]
        again = replayed(command, level["command"])
        assert again["mean"] == pytest.approx(level["agent"]["return"])
        assert again["baseline"]["mean"] == pytest.approx(level["baseline"]["return"])
    level, x = response(report, "level")
    assert x[[0, -1]].tolist() == [-1.5, 1.5]
    assert np.diff(level["curves"]["agent"])[20] == pytest.approx(-0.075, abs=1e-4)
    assert np.diff(level["curves"]["baseline"])[20] == pytest.approx(-0.0075, abs=1e-4)
    assert level["opposed"] == []


def test_the_search_finds_a_corner_that_no_draw_meets_and_its_command_replays_it(audited, command):
    run = written(**{"env.disturb.noise": {"level": [0, 0.01]}, "env.disturb.delay": [0, 0, 0]})
    code, report = audited(run, "env.randomize={leak: [-1, 0], reset_options: {level: [0, 0.1]}}")
    worst = report["worst_episodes"][0]
    assert report["usual"]["agent"]["bounds"][0]["kept"]
    assert (code, report["broken_bounds"]) == (3, ["height.max"])
    assert report["findings"][0]["text"].startswith("The search found an episode that breaks")
    assert (worst["values"]["kwargs.leak"], worst["repeats"]) == (-1, True)
    assert max(worst["traces"]["baseline"]["height"]["values"]) == 9
    assert replayed(command, worst["command"])["mean"] == worst["agent"]["return"]


def test_one_event_in_the_search_breaks_a_sum_of_at_most_0_unless_others_offset_it(audited):
    bounds = {f"require.{name}.max": 0 for name in ("spills", "net")}
    sums = {f"env.metrics.{name}": "sum" for name in ("spills", "net")}
    run = written(**bounds, **sums, **{"env.randomize.leak": [-1, 0], "baseline": None})
    code, report = audited(run, "require.height.max=99", steps=1500)
    assert (code, report["broken_bounds"]) == (3, ["spills.max"])
    code, report = audited(run, "require.spills.max=1", "require.height.max=99", steps=1500)
    warned = [each for each in report["findings"] if "its worst episode has" in each["text"]]
    assert (code, [each["severity"] for each in warned]) == (0, ["warning"] * 2)
    assert "No episode broke a bound" not in Path("run/audit.html").read_text()


@pytest.mark.usefixtures("audited")
@pytest.mark.parametrize(
    ("record", "headline"),
    [
        ({"broken_bounds": (bound_text(Bound("height", "max", 0.1).verdict(1)),)}, "broke a bound"),
        ({"unchecked_bounds": ("height.max",)}, "neither it nor this audit checked"),
        ({}, "No bound was checked"),
    ],
)
def test_a_bare_file_fails_on_a_recorded_bound_until_that_is_checked(command, record, headline):
    bare = written(record=record) / "policy.safetensors", f"env.id={HERE}:Vessel", "--steps=60"
    code, out, _ = command("audit", *bare)
    assert (code, headline in out.splitlines()[0]) == (3 * bool(record), True)
    assert "A policy file holds no `require`" in out
    assert "run states no" not in out + Path("run/policy.audit.html").read_text()
    assert command("audit", *bare, "require.length.max=10").code == 3 * bool(record)
    code, out, _ = command("audit", *bare, "require.height.max=5")
    assert (code, "ts run" in out) == (0, bool(record))


def test_another_comparison_leaves_the_guards_fallback(audited, command):
    run = written(**{"policy.guard": [{"if": "level > -9", "then": "fallback"}]})
    _, own = audited(run, steps=200)
    _, other = audited(run, f"--baseline={HERE}:wide_open", steps=200)
    curves, again = (
        response(other, "level")[0]["curves"],
        replayed(command, other["usual"]["command"]),
    )
    assert other["usual"]["agent"]["return"] == own["usual"]["baseline"]["return"]
    assert curves["agent"] == response(own, "level")[0]["curves"]["baseline"]
    assert set(curves["baseline"]) == {2}
    assert again["mean"] == pytest.approx(other["usual"]["agent"]["return"])
    assert again["baseline"]["mean"] == pytest.approx(other["usual"]["baseline"]["return"])
    assert f"falls back, <code>{HERE}:gentle</code>" in Path("run/audit.html").read_text()


@pytest.mark.parametrize("first", ["height", "reward", "valve"])
def test_a_trace_keeps_its_inputs_whatever_their_names(audited, first):
    run = written(**{"env.names": [first, "wanted"], "baseline": None})
    episode = audited(run, steps=300)[1]["worst_episodes"][0]
    trace, column = episode["traces"]["agent"], episode["metric_columns"]["height"]
    assert set(trace) == {"wanted", "valve", "reward", "height", f"{first}_"}
    assert max(trace[column]["values"]) == pytest.approx(episode["agent"]["metrics"]["height"])
    assert column == list(trace)[-1]


def test_a_collapse_is_not_compared_with_a_baseline_that_has_no_return_to_lose(audited):
    _, report = audited(
        written(), f"baseline={HERE}:wide_open", "require.height.max=99", steps=2500
    )
    assert report["margins"]["kinds"]["delay"]["agent"]["why"] == ["return"]
    assert report["margins"]["return_floors"]["baseline"] is None
    assert not any("The baseline holds" in each["text"] for each in report["findings"])
    assert "The baseline was judged on its bounds alone" in Path("run/audit.html").read_text()


def test_workers_give_the_same_evidence(audited):
    run = written(**{"env.randomize.leak": [0, 1], "env.disturb.gain": [0.9, 1.1]})
    here, there = (audited(run, f"env.workers={count}", steps=1500)[1] for count in (0, 2))
    for key in "search", "maps", "findings", "budget":
        assert here[key] == there[key]
    assert here["usual"]["agent"] == there["usual"]["agent"]


def test_the_page_stands_alone_and_shows_a_guard_and_a_wrong_direction(command):
    name = "<i>$x$</i>"
    rule = {"if": "level > 1.8", "then": {"valve": {"max": -1}}}
    run = written((0.5, 0.5), **{"policy.guard": [rule], "env.names": ["level", name]})
    code, out, err = command("audit", run, "--steps=2500", "require.height.max=0.1")
    report, page = (
        json.loads(Path("run/audit.json").read_text()),
        Path("run/audit.html").read_text(),
    )
    level, x = response(report, "level")
    assert code == 3
    assert out.startswith("The agent breaks its bound.")
    assert "Auditing: margins" in err
    assert level["curves"]["guarded"] == (x > 1.8).tolist()
    assert level["curves"]["agent"][-1] == -1 < 0 < level["curves"]["unguarded"][-1]
    assert level["opposed"][0]["from"] == x[0]
    assert "the agent raises valve" in page
    assert report["policy"]["sha256"] in page
    assert name not in page
    assert not re.search(r"<script|<link|(src|href)=\"(?!data:|#)", page)
    images = re.findall(r"base64,([^\"]+)", page)
    assert len(images) == 2 + len(report["worst_episodes"])
    assert all(
        ElementTree.fromstring(base64.b64decode(each)).tag.endswith("svg") for each in images
    )


def test_with_a_flat_baseline_a_reversal_is_found():
    swept = {"values": [40, 60, 80, 100, 120, 140], "usual": [90, 130]}
    insulin = np.array([[1, 0.4, 0.1, 0.1, 0.3, 0.6]])
    found, _ = opposed(swept, insulin, np.full((1, 6), 0.1))
    assert (found["from"], found["to"], found["against"]) == (40, 80, "itself")
    assert found["change"] == pytest.approx(-0.9)
    assert opposed(swept, np.sort(insulin), np.full((1, 6), np.nan)) == []


@pytest.mark.parametrize("steps", [20, 130, 700, 1500])
def test_a_small_budget_is_kept_and_owned_up_to(audited, steps):
    code, report = audited(written(), steps=steps)
    assert code == 0
    assert steps * 0.8 <= report["budget"]["spent"] <= steps
    assert report["untested"]["for_lack_of_steps"]
    assert "cut this audit short" in Path("run/audit.html").read_text()
    assert (report["margins"] is None) == (steps < 1000)


def test_with_no_baseline_and_no_bound_it_says_so(audited):
    code, report = audited(written(), "baseline=null", "require={}", steps=2500)
    assert code == 0
    assert report["margins"]["kinds"]["delay"]["agent"]["why"] == ["return"]
    assert "states no bound" in Path("run/audit.html").read_text()
    assert [each[:12] for each in report["untested"]["otherwise"][:2]] == [
        "Any limit. T",
        "A comparison",
    ]


def test_a_failed_episode_is_the_worst_finding(audited):
    code, report = audited(written(), "env.kwargs.fails_on=0", steps=1500)
    assert code == 1
    assert report["findings"][0]["text"].startswith("The simulator failed in 1 of the agent's")
    assert "<b>no solution" not in Path("run/audit.html").read_text()


def test_under_residual_the_map_is_of_the_whole_action(audited):
    residual = {"name": "Residual", "args": {"controller": f"{HERE}:gentle", "bound": 0.25}}
    _, report = audited(written(**{"env.wrappers": [residual]}), steps=200)
    curves = response(report, "wanted")[0]["curves"]
    assert np.subtract(curves["agent"], curves["baseline"]) == pytest.approx(0.25, abs=1e-5)


def test_what_cannot_be_done_is_refused_and_nothing_is_overwritten(command):
    run = written()
    assert "finished no episode within 5 steps" in command("audit", run, "--steps=5").err
    Path("run/audit.html").write_text("mine")
    assert command("audit", run).code == 2
    assert Path("run/audit.html").read_text() == "mine"
    assert not Path("run/audit.json").exists()


@pytest.mark.parametrize("action", ACTIONS)
def test_a_response_is_the_policys_own_action_whatever_its_spaces(action):
    kind = list(OBSERVATIONS)[list(ACTIONS).index(action) % len(OBSERVATIONS)]
    policy = made_up_policy(kind, action, stack=3, past_actions=True)
    first, other = (policy.observations.flatten(each) for each in OBSERVATIONS[kind][1][:2])
    moment = np.tile(policy.memory.frame(np.zeros(policy.state_size), first), (1, 3))
    for columns, _ in policy.observations.readers():
        moment = with_readings(policy, moment, columns, other[None, columns])
    responder = Responder(policy, policy.actions, None, None)
    expected = np.ravel(policy(OBSERVATIONS[kind][1][1])).astype(float)
    assert responder(moment).agent[0] == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_shipped_policy_with_discrete_actions_and_no_config(here):
    source = ROOT / "policies/lunar_discrete.safetensors"
    report = evidence.audit(source, ["baseline=random"], 1500, lambda *_: None)
    (action,) = report["maps"]["actions"]
    assert report["disturbances"] == ["delay", "noise"]
    assert not action["is_ordered"]
    assert {value for each in action["responses"] for value in each["curves"]["agent"]} <= {
        0,
        1,
        2,
        3,
    }
