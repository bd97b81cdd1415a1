"""A score is what a plain loop would get, on untidy simulators too."""

import json
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import resume
from ddpg_lightning.callbacks import evaluation
from ddpg_lightning.envs import simulator
from ddpg_lightning.evaluation import runner
from tests.helpers import BRIEF, FEW_UPDATES, assert_carried_on, fit, rows, small_parts
from tests.untidy import OwnWeather, echo

ECHO = "--baseline=tests.untidy:echo"


def untidy(name):
    return f"env.id=tests.untidy:{name}"


def test_instances_that_share_a_clock_do_not_corrupt_a_score(command, train_small):
    result = train_small(untidy("SharedClock"), "stop.threshold=-15", "baseline=tests.untidy:echo")
    assert not result.summary["solved"]
    assert result.summary["baseline"]["return"] == pytest.approx(-20)
    scores = json.loads(command("evaluate", result.run_dir, "--json").out)
    assert scores["baseline"]["returns"] == pytest.approx([-20] * 100)


def test_a_generator_that_reset_leaves_alone_gives_a_plain_loops_episodes(
    command, train_small, caplog
):
    result = train_small(untidy("OwnWeather"), BRIEF)
    assert caplog.text.count("A seed does not repeat its episode") == 1
    assert result.summary["seeds_repeat"] is False

    env, expected = OwnWeather(), []
    for seed in range(100):
        (observation, _), total = env.reset(seed=seed), 0.0
        for _ in range(20):
            observation, reward, *_ = env.step(echo(observation))
            total += reward
        expected.append(total)
    baseline = json.loads(command("evaluate", result.run_dir, ECHO, "--json").out)["baseline"]
    assert baseline["returns"] == expected
    assert (baseline["paired"], baseline["won"]) == (False, None)
    assert "same seeds" not in command("evaluate", result.run_dir, ECHO).out


def test_the_easy_start_of_a_curriculum_solves_nothing(command, train_small):
    result = train_small(untidy("Widening"), "stop.threshold=-0.5", "stop.max_episodes=300")
    assert result.summary["solved"]
    hard = command("evaluate", result.run_dir, "--env=tests.untidy:Echo", "--json")
    assert json.loads(hard.out)["mean"] > -0.6


def test_the_global_generators_are_seeded_and_kept_apart(train_small):
    train_small(untidy("GlobalDraws"), "evaluation.every_steps=1", "run_dir=often")
    result = train_small(untidy("GlobalDraws"), "evaluation.every_steps=1e6", "run_dir=whole")
    assert rows("often/episodes.csv") == rows("whole/episodes.csv")
    assert result.summary["seeds_repeat"]

    settings = "evaluation.every_steps=1e6", "stop.max_episodes=5", "run_dir=parts"
    train_small(untidy("GlobalDraws"), *settings)
    resume("parts", ["stop.max_episodes=10"], progress=False)
    assert_carried_on("whole", "parts")


def test_luck_does_not_solve_a_task(train_small):
    settings = "stop.threshold=95", "stop.max_episodes=200", "evaluation.every_steps=1"
    summary = train_small(untidy("Lottery"), *settings, "warmup_steps=150", FEW_UPDATES).summary
    assert (summary["solved"], summary["eval_steps"] > 2000) == (False, True)


def test_an_episode_that_ends_by_itself_is_scored_whole(command, train_small):
    settings = "stop.threshold=-500", "stop.max_steps=1", "evaluation.episodes=1"
    result = train_small(untidy("Seasons"), *settings, "warmup_steps=1e4")
    assert (result.summary["solved"], result.summary["best_return"] <= -1000) == (False, True)
    scores = json.loads(command("evaluate", result.run_dir, "--episodes=1", "--json").out)
    assert (scores["lengths"], scores["cut_short"]) == ([12_000], 0)


def test_an_endless_episode_is_marked_and_solves_nothing(command, small_config, monkeypatch):
    monkeypatch.setattr(simulator, "LONGEST_EPISODE", 3000)
    settings = "env.id=tests.toys:Drifting", "stop.threshold=-1e9", "stop.max_steps=1"
    out = command("train", small_config, *settings, "warmup_steps=1e4", "run_dir=run").out
    assert "Not solved" in out
    assert "was cut short" in out
    assert "had not ended after 3,000 steps" in command("evaluate", "run").out
    assert "cut short" in command("report", "run").out


def test_no_line_speaks_of_a_time_limit_that_plays_no_part(train_small, caplog):
    train_small(untidy("Echo"), "stop.max_episodes=4")
    assert not caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([untidy("with_normalised_observations")], "NormalizeObservation keeps running"),
        ([untidy("with_normalised_rewards")], "NormalizeReward keeps running"),
        (["env.wrappers=NormalizeObservation"], "scaling.observations"),
        (["env.wrappers=tests.untidy:RunningCentre"], "RunningCentre keeps running"),
        (["env.wrappers=tests.untidy:ByLargest", "env.rebuild=true"], "ByLargest keeps running"),
        ([untidy("HoldsAnother")], "NormalizeReward keeps running"),
        ([untidy("Derated")], "the action space's bounds moved"),
    ],
)
def test_what_would_give_a_wrong_policy_is_refused(command, small_config, settings, message):
    code, _, err = command("train", small_config, *settings)
    assert (code, message in err, Path("runs").exists()) == (2, True, False), err


def test_export_names_the_wrappers_that_it_leaves_out(command, train_small):
    settings = untidy("with_doubled_observations"), "env.wrappers=FlattenObservation"
    out = command("export", train_small(*settings, "stop.max_episodes=1").run_dir, "out.c").out
    assert "TransformObservation" in out
    assert "FlattenObservation" in out


@pytest.mark.parametrize(("wrappers", "expected"), [("[]", [19, 20]), ("tests.toys:Blind", [0, 0])])
def test_the_true_last_observation_of_a_simulator_that_resets_itself(wrappers, expected):
    settings = f"env.wrappers={wrappers}", "target.n_step=1", "stop.max_episodes=1"
    parts = small_parts(untidy("AutoReset"), *settings)
    fit(parts)
    last = parts.dataset.sampler().transitions(np.array([19]))
    assert [last.observations.item(), last.next_observations.item()] == expected


def test_a_simulator_that_allows_one_instance_is_told_the_key(command, small_config):
    settings = small_config, "env.id=tests.toys:Licensed", "run_dir=run"
    assert "env.single_instance=true" in command("train", *settings).err
    command("train", small_config, "stop.max_episodes=2", "run_dir=other")
    more = BRIEF, "env.single_instance=true"
    assert command("train", "--resume=other", *more).code == 0


@pytest.mark.parametrize(
    "setting", ["env.wrappers=tests.untidy:RandomNoiseLevel", untidy("Reporting")]
)
def test_what_only_looks_like_one_of_these_habits_trains(train_small, setting):
    assert train_small(setting, "stop.max_episodes=1").summary["episodes"] == 1


def test_a_baseline_does_not_take_every_other_scenario(train_small):
    settings = "baseline=random", "evaluation.episodes=100", "stop.max_episodes=1"
    summary = train_small(untidy("TwoScenarios"), *settings).summary
    assert (summary["best_return"], summary["baseline"]["return"]) == pytest.approx((10, 10), abs=3)


def test_rare_chance_that_no_seed_holds_is_noticed(command, trained):
    scores = command("evaluate", trained(), "--env=tests.untidy:RareGust", ECHO, "--json").out
    assert json.loads(scores)["baseline"]["paired"] is False


def test_a_score_that_the_clock_cut_gives_way_to_a_whole_one(train_small, monkeypatch):
    monkeypatch.setattr(evaluation, "OVERRUN_SECONDS", 0)
    monkeypatch.setattr(runner, "PATIENCE_STEPS", 600)
    settings = "stop.max_minutes=1e-9", "evaluation.episodes=1", "warmup_steps=1e5", "run_dir=run"
    first = train_small(untidy("Seasons"), *settings).summary
    assert (first["cut_short"], first["seeds_repeat"], first["best_return"] > -10) == (True,) * 3
    later = resume("run", ["stop.max_minutes=null", "stop.max_steps=2001"]).summary
    assert (later["cut_short"], later["best_return"] < -1000) == (False, True)


def test_checking_a_wrapper_leaves_it_joined_to_its_simulator(train_small):
    run = train_small(untidy("Gauged"), "env.wrappers=tests.untidy:SharesTheGauge", BRIEF).run_dir
    assert rows(run / "episodes.csv")[0]["return"] == pytest.approx(210)
