"""Comparing with the controller that the user has."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import load_policy, resume
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.comparison import paired, unpaired
from tests.helpers import BRIEF, assert_carried_on, curves, rows
from tests.toys import Metered, Tiring

METERED = "env.id=tests.toys:Metered"
RESIDUAL = "env.wrappers=[{name: Residual, args: {controller: tests.toys:Tiring, bound: 0.5}}]"


def play(controller, seed, **kwargs):
    env = Metered(**kwargs)
    (observation, _), total = env.reset(seed=seed), 0.0
    for _ in range(20):
        action = np.float32(np.clip(controller(observation), -10, 10)).reshape(1)
        observation, reward, *_ = env.step(action)
        total += reward
    return total


def scores(command, *arguments):
    code, out, err = command("evaluate", *arguments, "--json")
    assert code == 0, err
    return json.loads(out)


def test_the_interval_is_students():
    # The differences 1, 2, 3, 6 and 0 have a mean of 2.4 and a standard error of 1.0296.
    result = paired([1, 2, 3, 6, 5, None], [0, 0, 0, 0, 5, 9])
    assert (result.difference, result.won, result.lost, result.tied) == (2.4, 4, 0, 1)
    assert result.interval == pytest.approx((-0.4585, 5.2585), abs=1e-4)


def test_both_play_the_same_seeds_and_a_controller_starts_anew(command, trained):
    run = trained(METERED, "stop.max_episodes=1")
    result = scores(command, run, "--baseline=tests.toys:Tiring", "--seed=7", "--episodes=25")
    baseline = result["baseline"]
    assert baseline["returns"] == pytest.approx([play(Tiring(), seed) for seed in range(7, 32)])
    assert baseline["difference"] == pytest.approx(result["mean"] - baseline["mean"])
    assert baseline["interval"][1] < 0
    assert baseline["won"] == sum(np.greater(result["returns"], baseline["returns"]))
    out = command("evaluate", run, "--baseline=tests.toys:Tiring").out
    assert "WORSE than the baseline, by " in out


def test_a_baseline_may_be_a_function_a_run_or_random(command, trained):
    run = trained(METERED, "stop.max_episodes=25")
    idle = scores(command, run, "--baseline=tests.toys:idle")["baseline"]
    assert idle["returns"][3] == pytest.approx(play(lambda _: 0, 3))
    assert scores(command, run, f"--baseline={run}")["baseline"]["tied"] == 100
    chance = scores(command, run, "--baseline=random")["baseline"]
    assert chance == scores(command, run, "--baseline=random")["baseline"]
    assert chance["interval"][0] > 0


@pytest.mark.parametrize(
    ("baseline", "code", "message"),
    [
        ("nowhere", 2, "not a run folder"),
        ("tests.toys:Tirng", 2, "Did you mean 'Tiring'"),
        ("tests.toys:Faulty", 2, "is no controller"),
        ("mine:wide", 1, "finite numbers of shape (1,)"),
        ("mine:broken", 1, "mine:broken raised KeyError"),
    ],
)
def test_a_bad_baseline_is_named(command, trained, monkeypatch, baseline, code, message):
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("mine.py").write_text("wide = lambda seen: [1, 2]\nbroken = lambda seen: seen['feet']\n")
    run = trained(METERED, "stop.max_episodes=1")
    outcome = command("evaluate", run, f"--baseline={baseline}")
    assert (outcome.code, message in outcome.err) == (code, True)


def test_training_stops_when_clearly_ahead(command, train_small):
    goal = "baseline=tests.toys:idle", "stop.threshold=baseline", "stop.max_episodes=60"
    result = train_small(METERED, *goal, "run_dir=run")
    assert result.summary["solved"]
    assert result.summary["episodes"] < 60
    assert scores(command, "run")["baseline"]["interval"][0] > 0
    evaluations = rows("run/evaluations.csv")
    logged = [value for _, value in curves("run")["eval/baseline"]]
    assert logged == pytest.approx([row["baseline"] for row in evaluations])
    assert result.summary["eval_steps"] == 2 * 20 * sum(row["episodes"] for row in evaluations)
    assert "baseline: tests.toys:idle" in command("report", "run").out
    assert "baseline: tests.toys:idle" in Path("run/report.html").read_text()


def test_a_baseline_changes_no_training_and_resumes_exactly(train_small):
    named = METERED, "baseline=tests.toys:Tiring", "env.metrics.effort=sum"
    train_small(*named, "run_dir=whole")
    train_small(*named, "run_dir=parts", "stop.max_episodes=5")
    resume("parts", ["stop.max_episodes=10"], False)
    assert_carried_on("whole", "parts")
    train_small(METERED, "env.metrics.effort=sum", "run_dir=alone")
    assert rows("alone/episodes.csv") == rows("whole/episodes.csv")


def test_a_baseline_shares_a_single_instance(command, train_small):
    settings = "env.id=tests.toys:Licensed", "env.single_instance=true", "baseline=random"
    assert train_small(*settings, "env.rebuild=true", BRIEF, "run_dir=run").summary["baseline"]
    assert command("evaluate", "run", "--trace=episode.csv").code == 0


def test_a_residual_policy_deploys_as_the_docs_say(command, train_small):
    run = train_small(METERED, RESIDUAL, BRIEF).run_dir
    policy, expected = load_policy(run), []
    for seed in range(5):
        base = Tiring()
        expected.append(
            play(lambda seen, base=base: np.clip(base(seen), -10, 10) + policy(seen), seed)
        )
    assert abs(policy({"metres": [2.0]})) <= 0.5
    result = scores(command, run, "--episodes=5", "--baseline=tests.toys:Tiring")
    assert result["returns"] == pytest.approx(expected)
    assert result["baseline"]["returns"] == pytest.approx([play(Tiring(), n) for n in range(5)])
    plain = train_small(METERED, "stop.max_episodes=1").run_dir
    other = scores(command, plain, "--episodes=5", f"--baseline={run}")
    assert other["baseline"]["returns"] == result["returns"]
    assert "correction" in command("export", run, "out.c").out


@pytest.mark.parametrize("name", ["Tiring", "tiring"])
def test_a_controller_keeps_its_observation_and_gets_the_wrappers_reward(command, trained, name):
    run = trained(METERED, "env.wrappers=tests.toys:Generous", "stop.max_episodes=1")
    result = scores(command, run, f"--baseline=tests.toys:{name}", "--episodes=12", "--trace=a.csv")
    expected = [20 + play(Tiring(), seed) for seed in range(12)]
    assert result["baseline"]["returns"] == pytest.approx(expected)


def test_an_object_that_takes_any_arguments_is_a_controller(command, trained):
    run = trained(METERED, "stop.max_episodes=1")
    plain, forwarded = (
        scores(command, run, f"--baseline=tests.toys:{name}", "--episodes=2")["baseline"]["returns"]
        for name in ("idle", "forwarding")
    )
    assert plain == forwarded


def test_a_comparison_that_may_be_unfair_is_named(train_small, caplog):
    plain = train_small("stop.max_episodes=1").run_dir
    clipped = "env.wrappers={name: ClipReward, args: {min_reward: -0.1}}"
    train_small("stop.max_episodes=1", clipped, f"baseline={plain}")
    assert "differ in env.wrappers: ClipReward." in caplog.text
    late = "env.wrappers=[TimeAwareObservation, tests.toys:Blind]"
    pendulum = "env.id=Pendulum-v1", "env.max_episode_steps=9"
    train_small("stop.max_episodes=1", late, *pendulum, "baseline=tests.toys:idle")
    assert "observes without tests.toys:Blind" in caplog.text


def test_a_resumed_run_may_follow_a_baseline_that_has_moved(train_small):
    old = train_small("stop.max_episodes=1").run_dir
    run = train_small("stop.max_episodes=1", f"baseline={old}").run_dir
    with pytest.raises(InputError, match="cannot change baseline"):
        resume(run, ["baseline=random"])
    old.rename("moved")
    with pytest.raises(InputError, match="pass baseline=PATH"):
        resume(run, ["stop.max_episodes=2"])
    assert resume(run, ["stop.max_episodes=2", "baseline=moved"]).summary["episodes"] == 2


def test_a_bare_file_imports_only_the_wrappers_that_are_typed(command, train_small):
    run = train_small(METERED, "env.wrappers=tests.toys:Generous", "stop.max_episodes=1").run_dir
    (run / "policy.safetensors").rename("bare.safetensors")
    code, _, err = command("evaluate", "bare.safetensors", "--env=tests.toys:Metered")
    assert (code, "tests.toys:Generous" in err) == (2, True)
    consent = shlex.split(command("evaluate", "bare.safetensors").err.partition(", pass ")[2])
    assert len(scores(command, "bare.safetensors", *consent, "--episodes=2")["returns"]) == 2


@pytest.mark.parametrize("name", ["Steering.act", "steering.act"])
def test_a_baseline_may_be_a_method(command, trained, name):
    run = trained(METERED, "stop.max_episodes=1")
    result = scores(command, run, f"--baseline=tests.toys:{name}", "--episodes=3")
    assert result["baseline"]["returns"] == pytest.approx([play(Tiring(), n) for n in range(3)])


def test_an_unpaired_interval_is_welchs():
    # Standard errors of 1/√3 and √(10/3) give 3.578 degrees of freedom, and t = 2.911.
    result = unpaired([9, 10, 11], [0, 2, 6, 8])
    assert (result.difference, result.won) == (6, None)
    assert result.interval == pytest.approx((0.426, 11.574), abs=0.01)
