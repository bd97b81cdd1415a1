import csv
import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import InputError, RunError, load_config, load_policy, resume, train
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.errors import Interrupted
from ddpg_lightning.plant import evidence, schedule
from ddpg_lightning.plant.recording import record_from_files
from ddpg_lightning.plant.step_log import StepLog
from ddpg_lightning.training import candidates, real
from tests.helpers import rows
from tests.plant import tank

REAL = {"env.real": True, "env.names": ["level", "wanted"], "env.action_names": ["valve"]}
REAL |= {"env.id": f"{__name__}:Rig", "network.hidden": [32, 32], "replay.batch_size": 64}
REAL |= {"data.given": "wanted", "data.reward": tank.reward, "evaluation.episodes": 3}
IMITATING = REAL | {"imitate": tank.sluggish, "run_dir": "run"}


class Rig(tank.Tank):
    """Keeps a record of all that is done to it."""

    def __init__(self):
        super().__init__()
        Rig.events.append("built")

    def step(self, action):
        if len(Rig.moves) == Rig.fails_at:
            Rig.fails_at = None
            raise Rig.failure
        Rig.moves.append(action[0] - tank.sluggish([self.level, self.wanted])[0])
        *outcome, info = super().step(action)
        return *outcome, info | {"peak": Rig.peak}

    def close(self):
        Rig.events.append("closed")


@pytest.fixture(autouse=True)
def rig(here, monkeypatch):
    Rig.events, Rig.moves, Rig.fails_at = [], [], None
    Rig.peak, Rig.failure = 0.0, ConnectionError("the cable is out")
    monkeypatch.setattr(candidates, "MODEL_STEPS", 1500)


def test_a_better_policy_is_proved_and_a_worse_one_is_withdrawn(command, monkeypatch):
    logs = {"data.files": tank.write_logs("old.csv").removeprefix("data="), "warmup_steps": 100}
    summary, _ = train(IMITATING | logs | {"stop.max_steps": 305}, progress=False)
    assert summary["real"]["verdicts"] == ["proved better"]
    assert summary["best_return"] > summary["real"]["starting_return"]
    assert (Rig.events, len(Rig.moves), summary["steps"]) == (["built", "closed"], 305, 305)
    assert 0.1 < np.std(Rig.moves[:200]) < np.abs(Rig.moves[:200]).max() < 0.4001
    assert [row["policy"] for row in rows("run/episodes.csv")] == [0] * 10 + [1] * 6
    assert "ON THE MODEL" in command("evaluate", "run", "--episodes=1")[1]
    assert command("export", "run", "tank.c")[0] == 0

    saved, state = Path("run/policy.safetensors").read_bytes(), Path("run/real.json")
    trial = {"trial": 2, "gain": 0.1, "verdicts": ["proved better", "on trial"]}
    state.write_text(json.dumps(json.loads(state.read_text()) | trial))
    wide_open = {"policy.guard": [{"if": "level > -9", "then": {"valve": {"min": 4}}}]}
    wide_open |= {"env.id": tank.Tank, "env.real": False, "run_dir": "run/candidates/2"}
    train(REAL | wide_open | {"stop.max_steps": 1}, progress=False)
    summary, _ = resume("run", ["stop.max_steps=345"], progress=False)
    assert summary["real"]["verdicts"][1].startswith("withdrawn, since an episode fell")
    tried = rows("run/episodes.csv")[-1]
    assert (tried["policy"], summary["stop_reason"], summary["steps"]) == (2, schedule.NO_ROOM, 325)
    assert tried["return"] > -12  # a valve left open costs 30 and more
    assert Path("run/policy.safetensors").read_bytes() == saved
    assert Rig.events == ["built", "closed"] * 2


def test_a_crash_loses_no_step_and_the_budget_counts_them_all():
    Rig.fails_at = 27
    with pytest.raises(RunError, match="the cable is out"):
        train(IMITATING | {"stop.max_steps": 260}, progress=False)
    config = load_config(None, ["data=run/steps.csv", *tank.COLUMNS])
    logs = record_from_files(config.env, config.data, config.policy.track).logs
    assert logs.lengths.tolist() == [20, 7]
    # The 7 steps leave no room for nine more episodes and a trial of three.
    with pytest.raises(RunError, match=r"no policy proved better .* in 27 steps.*max_steps=267"):
        resume("run", progress=False)
    assert (len(Rig.moves), Rig.events) == (27, ["built", "closed"] * 2)
    with pytest.raises(InputError, match=r"cannot change seed. Start a new one, with data="):
        resume("run", ["seed=1"])


def test_a_first_episode_too_long_for_the_budget_ends_the_run(monkeypatch):
    monkeypatch.setattr(tank, "LENGTH", 10_000)
    with pytest.raises(RunError, match="no policy proved better than your controller in 60 steps"):
        train(IMITATING | {"stop.max_steps": 240}, progress=False)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Three episodes of a starting policy, under a bound. It has a copy as policy 1."""
    folder = tmp_path_factory.mktemp("real")
    keys = REAL | {"data.reward": "tests.plant.tank:reward", "stop.max_steps": 1}
    unreal = {"env.id": "tests.plant.tank:Tank", "env.real": False, "run_dir": folder / "start"}
    train(keys | unreal, progress=False)
    Rig.events, Rig.moves, Rig.fails_at, Rig.peak, Rig.failure = [], [], 60, 0.0, OSError()
    keys |= {"init_from": folder / "start", "env.metrics.peak": "max", "require.peak.max": 5}
    with pytest.raises(RunError):
        train(keys | {"stop.max_steps": 400, "run_dir": folder / "run"}, progress=False)
    shutil.copytree(folder / "start", folder / "run/candidates/1")
    return folder


def change_state(**values):
    state = json.loads(Path("run/real.json").read_text()) | values
    Path("run/real.json").write_text(json.dumps(state))
    return state


@pytest.fixture
def on_trial(played):
    shutil.copytree(played / "run", "run")
    change_state(trial=1, latest=1, gain=1e6, verdicts=["on trial"])


def test_a_bound_broken_in_a_cut_episode_withdraws_the_trial(on_trial):
    Rig.peak = 99.0
    summary, policy = resume("run", ["stop.max_steps=65"], progress=False)
    assert summary["real"]["verdicts"] == ["withdrawn, since it broke a bound"]
    (caution,) = summary["cautions"]
    assert caution.startswith("Policy 1 BROKE the bound of at most 5 on peak in every episode")
    assert policy.broken_bounds == ()


def test_a_bound_that_the_saved_policy_broke_is_in_its_file(played):
    shutil.copytree(played / "run", "run")
    Rig.peak, Rig.fails_at = 99.0, 25
    with pytest.raises(RunError):
        resume("run", progress=False)
    (broken,) = load_policy("run").broken_bounds
    assert "outside it in 2 of 5 episodes" in broken
    assert broken.endswith("on the equipment")
    summary, _ = resume("run", ["stop.max_steps=85"], progress=False)
    assert summary["cautions"] == [f"Policy 0, THE SAVED ONE, BROKE the bound {broken}."]


@pytest.mark.parametrize("failure", [Interrupted(2), KeyboardInterrupt(), "killed"])
def test_a_trial_that_is_stopped_is_withdrawn(on_trial, failure):
    before, is_killed = change_state(), failure == "killed"
    Rig.fails_at, Rig.failure = 5, KeyboardInterrupt() if is_killed else failure
    with pytest.raises(type(Rig.failure)):
        resume("run", progress=False)
    if is_killed:  # which writes nothing but the steps
        change_state(**before)
        resume("run", ["stop.max_steps=100"], progress=False)
    state, how = change_state(), "killed" if is_killed else "stopped"
    assert state["verdicts"] == [f"withdrawn, since the run was {how} while it played"]
    assert (state["trial"], state["latest"], len(Rig.moves)) == (None, 0, 5)


def test_the_equipment_is_closed_before_the_last_fit(on_trial, monkeypatch):
    monkeypatch.setattr(real.RealRun, "learn", lambda *_, trains: Rig.events.append("fitted"))
    resume("run", ["stop.max_steps=65"], progress=False)
    assert Rig.events == ["built", "closed", "fitted"]


def power(observation, action, info):
    return info.get("power", 0)


POWER = {"function": f"{__name__}:power", "reduction": "mean"}


def test_resuming_may_change_the_metrics_and_the_bounds(on_trial):
    Rig.fails_at = 20
    with pytest.raises(RunError, match="the cable is out"):
        resume("run", {"env.metrics": {"power": "mean", "p": POWER}, "require": {}}, progress=False)
    assert change_state()["verdicts"] == ["withdrawn, since env.metrics or require changed"]
    *_, last = csv.DictReader(Path("run/episodes.csv").read_text().splitlines())
    assert (last["peak"], float(last["p"]) > 0, last["power"]) == ("0.0", True, last["p"])
    assert resume("run", ["env.metrics={}", "stop.max_steps=80"]).summary["steps"] == 80
    keys = ["data=run/steps.csv", *tank.COLUMNS, "env.metrics.power=mean"]
    config = load_config(None, keys)
    powers = record_from_files(config.env, config.data, config.policy.track).measures[:, 1]
    assert np.isnan(powers).tolist() == [True] * 60 + [False] * 20


def test_a_starting_policy_with_other_names_is_refused(played):
    for keys in {"env.names": ["wanted", "level"]}, {"env.action_names": ["pump"]}:
        with pytest.raises(InputError, match="same names in the same order"):
            train(REAL | keys | {"init_from": played / "start", "stop.max_steps": 400})
    assert Rig.events == []
    theirs = EnvConfig(names=["level", None])
    for names in [], ["level", "wanted"]:
        candidates.refuse_other_names(theirs, dataclasses.replace(theirs, names=names))
    with pytest.raises(InputError):
        candidates.refuse_other_names(theirs, EnvConfig(names=[None, "level"]))


@pytest.mark.parametrize("cut", range(0, 22, 3))
def test_a_torn_last_row_costs_at_most_its_own_step(cut):
    log = StepLog(path := Path("steps.csv"), ["level"], ["valve"], ["power"])
    log.begin(0, np.array([1.0]))
    for level in 2.0, 3.0, 4.0:
        log.add([0.5, -1, False, None], np.array([level]))
    path.write_bytes(path.read_bytes()[: -cut or None])
    (episode,) = StepLog(path, ["level"], ["valve"], ["power"]).episodes.values()
    assert episode.observations.ravel().tolist() == [1, 2, 3][: 2 if cut > 2 else 3]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"imitate": None}, "needs a controller to start from"),
        ({"stop.max_steps": None}, "needs a budget"),
        ({"env.workers": 1}, "takes no env.workers"),
        ({"env.max_episode_steps": "auto"}, "no random episodes"),
        ({"policy.track": [["level", "wantd"]]}, "Did you mean 'wanted'"),
        ({"data.given": "wantd"}, "Did you mean 'wanted'"),
        ({"env.metrics.p": POWER}, "add env.metrics.power=mean"),
        ({}, "no room for a trial"),
        ({"env.max_episode_steps": 400, "stop.max_steps": 2000}, "stop.max_steps=2400"),
        ({"stop.max_steps": 999, "stop.max_episodes": 5}, "stop.max_episodes=6"),
        ({"stop.max_steps": None, "stop.max_minutes": 5}, "no time limit is declared"),
    ],
)
def test_a_mistake_costs_no_step(keys, problem):
    with pytest.raises(InputError, match=problem):
        train(IMITATING | {"stop.max_steps": 50} | keys)
    assert (Rig.moves, Path("run").exists()) == ([], False)


def test_no_other_command_plays_real_equipment(command):
    rig = f"env.id={__name__}:Rig"
    for words in ("advise", rig), ("sweep", rig, "--out=study"):
        code, _, err = command(*words, "env.real=true")
        assert (code, "only train operates" in err, Rig.events) == (2, True, [])


def episodes(*returns, peak=0, is_whole=True):
    ending = {"is_handed_over": False, "is_whole": is_whole}
    return [{"return": x, "metrics": {"peak": peak}} | ending for x in returns]


def test_the_floor_allows_for_chance_or_for_the_predicted_gain():
    rewards = [np.array([-1.0, -1]), np.array([-2.0, -1]), np.array([-4.0])]
    assert evidence.floor_of(rewards, 0.5).tolist() == [-6, -6]
    assert evidence.floor_of(rewards, 3).tolist() == [-7, -7]


def test_a_trial_ends_on_a_broken_bound_or_on_lower_returns():
    old, floor, bounds = episodes(10, 11, 12), np.array([0]), [Bound("peak", "max", 5, True)]

    def cause(new, reduction="max"):
        return evidence.failing(new, old, floor, bounds, {"peak": reduction})

    assert cause(episodes(9)) is None
    assert cause(episodes(20, peak=6)) == "it broke a bound"
    assert cause(episodes(5, 6, 5)) == "its returns are lower"
    cut = episodes(-1, peak=6, is_whole=False)
    assert (cause(cut), cause(cut, "min")) == ("it broke a bound", None)  # a least may yet fall
    assert not evidence.is_proved(episodes(30, 31), old, None, None, [])
    assert not evidence.is_proved(episodes(9, 11, 12), old, None, None, [])
    assert evidence.is_proved(episodes(20, 21, 22), old, None, None, [])


@pytest.mark.parametrize(
    ("given", "entropy"),
    [({"noise.sigma": 0.05}, -1), ({"noise.entropy": None}, None)],
)
def test_the_equipments_noise_is_not_the_models(given, entropy):
    noise = candidates.on_model(load_config(None, IMITATING | given)).noise
    assert (noise.sigma, noise.entropy) == (0.2, entropy)
