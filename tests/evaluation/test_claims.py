"""No claim goes beyond what the episodes show."""

import json

import pytest

from ddpg_lightning.envs.metrics import succeeded
from tests.evaluation.misleading import OneGlitch
from tests.helpers import FEW_UPDATES, IDLE, rows, small

CLIPPED = "env.wrappers={name: ClipReward, args: {min_reward: -0.1}}"


def env(name):
    return f"env.id=tests.evaluation.misleading:{name}"


def scores(command, *arguments):
    return json.loads(command("evaluate", *arguments, "--json").out)


def test_chance_that_python_cannot_see_solves_nothing(command, train_small):
    result = train_small(env("CompiledRuin"), *IDLE, "stop.threshold=4", "stop.max_episodes=20")
    assert (result.summary["solved"], result.summary["deterministic"]) == (False, False)
    assert len(scores(command, result.run_dir)["returns"]) == 100


def test_equal_episodes_take_the_full_test_and_the_run_says_what_it_excludes(command):
    settings = "env.id=tests.untidy:Scripted", "stop.threshold=-99", "run_dir=run", *IDLE
    out = command("train", *small(*settings)).out
    assert "over 194 new episodes" in out
    excluded = "rules out failures in over 3% of episodes"
    assert excluded in out
    assert excluded in command("report", "run").out


def test_a_simulator_that_is_wrongly_called_deterministic_is_tested_in_full(train_small, caplog):
    summary = train_small("env.deterministic=true", "stop.threshold=-99").summary
    assert (summary["deterministic"], summary["best_episodes"]) == (False, 194)
    assert caplog.text.count("env.deterministic is set, but") == 1


@pytest.mark.parametrize(("ruin", "episodes"), [(5, 194), (-100, 660), (-1e6, None)])
def test_a_disaster_that_training_met_lengthens_the_test(train_small, ruin, episodes):
    settings = env("RuinInTraining"), f"env.kwargs.ruin={ruin}", "evaluation.env.kwargs.ruin=5"
    summary = train_small(*settings, *IDLE, "stop.threshold=4", "stop.max_episodes=9").summary
    if episodes:
        assert (summary["solved"], summary["best_episodes"]) == (True, episodes)
        # At any higher rate, the disaster would bring the mean of 5 below 4.
        assert summary["excluded_failure_rate"] * (5 - ruin) < 1
    else:
        assert not summary["solved"]
        assert "whose lowest return was -1,000,000" in summary["cautions"][0]


@pytest.mark.parametrize("bounded", ["is_success", "success"])
@pytest.mark.parametrize("given", ["is_success", "success"])
def test_a_missing_success_flag_is_a_failure(command, trained, bounded, given):
    settings = env("Harbour"), f"env.kwargs.key={given}", f"require.{bounded}.min=0.95"
    (verdict,) = scores(command, trained(), *settings)["require"]
    assert (verdict["mean"], verdict["outside"], verdict["kept"]) == (0.5, 50, False)
    assert verdict["interval"] == pytest.approx([0.3983, 0.6017], abs=1e-4)


@pytest.mark.parametrize(
    ("info", "expected"),
    [({"success": 1}, True), ({"success": 1, "is_success": 0}, False), ({}, False), (None, False)],
)
def test_reading_the_success_flag(info, expected):
    assert succeeded(info) is expected


@pytest.mark.parametrize("bound", ["is_success.min=0.95", "fee.max=2"])
def test_episodes_without_a_bounded_metric_solve_nothing(train_small, bound):
    settings = env("Harbour"), *IDLE, "env.metrics.fee=sum", "stop.threshold=-99"
    summary = train_small(*settings, f"require.{bound}").summary
    assert (summary["solved"], summary["require"][0]["kept"]) == (False, False)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min", "last"])
def test_a_missing_metric_is_counted_and_cannot_pass(command, trained, reduction):
    settings = env("Harbour"), f"env.metrics.fee={reduction}", "require.fee.max=2", "--episodes=8"
    out = command("evaluate", trained(), *settings).out
    assert "It BREAKS the bound" in out
    assert "fee had no value in 4 of the agent's 8 episodes" in out


@pytest.mark.parametrize(
    ("metric", "side", "worst"), [("tilt", "max", 50), ("clearance", "min", 10)]
)
def test_a_bound_on_a_peak_applies_to_every_episode(command, metric, side, worst):
    settings = env("Gusty"), f"env.metrics.{metric}={side}", f"require.{metric}.{side}=30"
    assert "OUTSIDE its bounds" in command("train", *small(*settings, *IDLE, "run_dir=run")).out
    assert "1 run ended outside the bounds" in command("report", "run").out
    assert (
        f"on {metric} in every episode: outside it in 10 of 60 episodes (95% interval 8.3% to "
        f"28.5%), and {worst} at worst (seed 0)."
    ) in command("evaluate", "run", "--episodes=60").out


def test_a_peak_that_the_scoring_episodes_missed_is_found_at_the_end(train_small):
    settings = env("Gusty"), *IDLE, "env.metrics.tilt=max", "require.tilt.max=30"
    summary = train_small(*settings, "evaluation.episodes=1").summary
    assert (summary["require"][0]["outside"], summary["require"][0]["episodes"]) == (5, 30)
    assert "On new episodes, THE SAVED POLICY BREAKS" in summary["cautions"][0]


def test_no_controller_inherits_anothers_state(train_small):
    # Nothing that a controller orders arrives within its own 20 episodes.
    settings = "baseline=tests.evaluation.misleading:never_order", "evaluation.episodes=9"
    run = train_small(env("Warehouse"), *IDLE, *settings, "evaluation.every_steps=10").run_dir
    evaluations = rows(run / "evaluations.csv")
    assert len(evaluations) > 3
    assert {(row["mean"], row["baseline"]) for row in evaluations} == {(0, 0)}


@pytest.mark.parametrize("threshold", ["null", "5"])
def test_one_outlier_does_not_make_the_best_policy(train_small, monkeypatch, threshold):
    monkeypatch.setattr(OneGlitch, "has_paid", False)
    settings = "evaluation.env.kwargs.held_out=true", "evaluation.every_steps=200"
    result = train_small(
        env("OneGlitch"), *settings, f"stop.threshold={threshold}", "stop.max_episodes=30"
    )
    assert rows(result.run_dir / "evaluations.csv")[0]["mean"] > 10
    assert -1 < result.summary["best_return"] < 0


def test_the_policy_of_init_from_is_kept_if_training_only_harms_it(command, trained, train_small):
    start = trained("stop.max_episodes=30")
    harmful = "actor.learning_rate=10", "soft_update.actor_tau=1", "stop.max_episodes=6"
    result = train_small(f"init_from={start}", *harmful)
    first, *_, last = rows(result.run_dir / "evaluations.csv")
    assert (first["steps"], last["mean"] < first["mean"]) == (0, True)
    assert scores(command, result.run_dir)["returns"] == scores(command, start)["returns"]
    assert "that of init_from" in result.summary["cautions"][0]


def test_rewards_that_are_wrapped_differently_get_no_verdict(command, trained):
    trained("stop.max_episodes=1", name="runs/plain")
    trained("stop.max_episodes=1", CLIPPED, name="runs/clipped")
    halved = "env.wrappers=tests.evaluation.misleading:Halved"
    trained("stop.max_episodes=1", halved, name="runs/halved")

    out = command("evaluate", "runs/clipped", "--baseline=runs/plain", "--episodes=5").out
    assert "No verdict: the two do not share ClipReward" in out
    assert "better" not in out
    other = scores(command, "runs/halved", "--baseline=runs/plain", "--episodes=5")["baseline"]
    assert other["interval"]

    command("report", "runs")
    with open("runs/report.md", encoding="utf-8") as file:
        (comparison,) = [line for line in file if "ends with a higher return" in line]
    assert "ClipReward" not in comparison

    code, _, err = command(
        "train", *small(CLIPPED, "baseline=runs/plain", "stop.threshold=baseline")
    )
    assert (code, "do not share ClipReward" in err) == (2, True)


def test_a_time_limit_that_is_given_as_a_termination_is_named(train_small):
    (caution,) = train_small(env("EndsOnTime"), FEW_UPDATES).summary["cautions"]
    assert "return it from step() as truncated" in caution


def test_a_reset_without_options_trains_under_wrappers(command, train_small):
    settings = env("NoOptions"), "env.wrappers=FlattenObservation", "stop.max_episodes=1"
    assert train_small(*settings).summary["episodes"] == 1
    code, _, err = command("train", *small(*settings, "env.reset_options.level=1"))
    assert (code, "NoOptions.reset() takes none" in err) == (2, True)


@pytest.mark.parametrize(("name", "is_advised"), [("BadStep", False), ("OnePort", True)])
def test_a_single_instance_is_advised_only_where_two_may_clash(command, name, is_advised):
    code, _, err = command("train", *small(env(name), *IDLE))
    assert (code, "env.single_instance" in err) == (1, is_advised)
