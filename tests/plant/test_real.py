import json
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import InputError, RunError, load_config, resume, train
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.plant import evidence
from ddpg_lightning.plant.recording import record_from_files
from ddpg_lightning.plant.step_log import StepLog
from ddpg_lightning.training import candidates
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
            raise ConnectionError("the cable is out")
        Rig.moves.append(action[0] - tank.sluggish([self.level, self.wanted])[0])
        return super().step(action)

    def close(self):
        Rig.events.append("closed")


@pytest.fixture(autouse=True)
def rig(here, monkeypatch):
    Rig.events, Rig.moves, Rig.fails_at = [], [], None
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
    tried, after = rows("run/episodes.csv")[-2:]
    assert (tried["policy"], after["policy"]) == (2, 1)
    assert tried["return"] > -12  # a valve left open costs 30 and more
    assert Path("run/policy.safetensors").read_bytes() == saved
    assert Rig.events == ["built", "closed"] * 2


def test_a_crash_loses_no_step_and_the_budget_counts_them_all():
    Rig.fails_at = 27
    with pytest.raises(RunError, match="the cable is out"):
        train(IMITATING | {"stop.max_steps": 50}, progress=False)
    logs = record_from_files(load_config(None, ["data=run/steps.csv", *tank.COLUMNS])).logs
    assert logs.lengths.tolist() == [20, 7]
    with pytest.raises(RunError, match="no policy proved better than your controller in 50 steps"):
        resume("run", progress=False)
    assert (len(Rig.moves), Rig.events) == (50, ["built", "closed"] * 2)
    with pytest.raises(InputError, match="cannot change seed"):
        resume("run", ["seed=1"])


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
        ({"env.max_episode_steps": "auto"}, "makes no probe"),
        ({"policy.track": [["level", "wantd"]]}, "Did you mean 'wanted'"),
        ({"data.given": "wantd"}, "Did you mean 'wanted'"),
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
        assert (code, "only train plays" in err, Rig.events) == (2, True, [])


def episodes(*returns, peak=0):
    return [{"return": x, "metrics": {"peak": peak}, "is_handed_over": False} for x in returns]


def test_the_floor_allows_for_chance_or_for_the_predicted_gain():
    rewards = [np.array([-1.0, -1]), np.array([-2.0, -1]), np.array([-4.0])]
    assert evidence.floor_of(rewards, 0.5).tolist() == [-6, -6]
    assert evidence.floor_of(rewards, 3).tolist() == [-7, -7]


def test_a_trial_ends_on_a_broken_bound_or_on_lower_returns():
    old, floor, bounds = episodes(10, 11, 12), np.array([0]), [Bound("peak", "max", 5, True)]
    assert evidence.failing(episodes(9), old, floor, bounds) is None
    assert evidence.failing(episodes(20, peak=6), old, floor, bounds) == "it broke a bound"
    assert evidence.failing(episodes(5, 6, 5), old, floor, bounds) == "its returns are lower"
    assert not evidence.is_proved(episodes(30, 31), old, None, None, [])
    assert not evidence.is_proved(episodes(9, 11, 12), old, None, None, [])
    assert evidence.is_proved(episodes(20, 21, 22), old, None, None, [])
