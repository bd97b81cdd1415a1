import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import resume
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.evaluation.candidate import UNRANKED, Candidate
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.solve_test import SolveTest
from ddpg_lightning.experience.costs import Cost, n_step_costs
from ddpg_lightning.experience.multipliers import Multiplier
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.studies.report.runs import read_run
from ddpg_lightning.studies.tune.scoring import Reference, score
from tests.helpers import FEW_UPDATES, IDLE, assert_same_training, curves, small

HEATER, FUSE = "env.id=tests.control.plants:Heater", "env.id=tests.control.plants:Fuse"


@pytest.mark.parametrize(
    ("settings", "least_return"),
    [
        (["require.alarms.too_hot.max=0"], 35),
        (["env.metrics.power=mean", "require.power.max=4"], 28),
        (["env.metrics.power=max", "require.power.max=7"], 50),
    ],
)
def test_training_steers_to_just_within_a_bound(command, train_small, settings, least_return):
    result = train_small(HEATER, *settings, "stop.max_episodes=200", "evaluation.every_steps=40")
    scores = json.loads(command("evaluate", result.run_dir, "--json", "--episodes=20").out)
    (picked,), (fresh,) = result.summary["require"], scores["require"]
    assert picked["kept"]
    # The best policy lies at the bound's edge, so new episodes may put it a little past.
    assert fresh["mean"] <= fresh["limit"] + 0.2
    assert scores["mean"] > least_return
    assert (result.summary["backend"], result.summary["cautions"]) == ("fused", [])


def test_a_bound_that_cannot_be_kept_is_never_solved_and_is_named(command, caplog):
    settings = HEATER, "env.metrics.one=sum", "require.one.max=9", "stop.threshold=0", *IDLE
    code, out, _ = command("train", *small(*settings, "run_dir=run"))
    assert (code, "Not solved" in out, "OUTSIDE its bounds" in out) == (0, True, True)
    assert "NO POLICY KEPT ITS BOUNDS" in caplog.text
    assert "at most 9 on one, with a mean of 10" in caplog.text
    assert "1 run ended outside the bounds" in command("report", "run").out
    run = read_run(Path("run"))
    changes = {"final_return": -1e9, "final_require": [{"kept": True}]}
    kept = dataclasses.replace(run, summary=run.summary | changes)
    assert score(kept, Reference.of([run])) > score(run, Reference.of([run]))
    out = command("evaluate", "run", "--episodes=2").out
    assert "It BREAKS the bound of at most 9 on one" in out


def candidate_of(returns, trips, test=None):
    candidate = Candidate(0.0, test, 10, UNRANKED, [Bound("trips", "max", 0)])
    for total, count in zip(returns, trips, strict=True):
        candidate.agent.extend(Score([0], [total], [1], [{"trips": count}], [[]]))
        candidate.count(1)
    return candidate


def test_no_return_makes_up_for_a_broken_bound():
    candidates = [
        candidate_of([1e9], [2]),
        candidate_of([1e6], [1]),
        candidate_of([-5], [0]),
        candidate_of([3], [0]),
    ]
    ranks = [candidate.rank for candidate in candidates]
    assert ranks == sorted(set(ranks))
    assert candidate_of([1e9], [None]).rank < ranks[2]


@pytest.mark.parametrize("tripped", [None, 0, 15, 100, 193])
def test_one_trip_anywhere_in_the_test_of_solving_fails_it(tripped):
    candidate = candidate_of(5 + np.arange(194) % 2, np.arange(194) == tripped, SolveTest(1))
    assert candidate.solves == (tripped is None)


def test_the_run_says_when_ending_early_pays_and_a_bound_stops_it(train_small):
    free = train_small(FUSE, "stop.max_episodes=80")
    assert ["Ending early pays" in each for each in free.summary["cautions"]] == [True]
    bounded = train_small(FUSE, "stop.max_episodes=120", "require.terminated.max=0")
    assert bounded.summary["cautions"] == []
    assert bounded.summary["require"][0]["mean"] == 0


def test_the_run_says_when_its_policy_is_untrained(train_small, caplog):
    assert train_small("stop.max_episodes=2").summary["cautions"]
    assert "from before any learning" in caplog.text


@pytest.mark.parametrize(
    ("side", "reduction", "expected"),
    [
        ("max", "sum", [1, 0, 7]),
        ("min", "sum", [-1, 0, -7]),
        ("max", "mean", [-4, 0, 2]),
        ("min", "mean", [4, 0, -2]),
        ("max", "last", [-0.4, 0, 2]),
        ("max", "max", [0, 0, 2.75**2]),  # the deviation is 3
        ("min", "min", [4.75**2, 0, 0]),
    ],
)
def test_a_steps_cost(side, reduction, expected):
    cost = Cost(Bound("x", side, 5), reduction)
    step = np.array([1, math.nan, 7]), np.array([False, False, True]), 0.9
    cost.observe(*step)
    assert cost.unscaled(*step) == pytest.approx(expected)


def test_costs_are_summed_to_an_episodes_end_and_no_further():
    replay, cost = Replay(Layout(1, 1, measures=1), 9, None), Cost(Bound("x", "max", 0), "sum")
    for values in [[0.1], [0.1]], [[-0.1], [0.1]]:
        zeros = np.zeros((2, 1))
        replay.add(zeros, zeros, [0, 0], [0], True, measures=values)
        cost.observe(np.ravel(values), np.array([False, True]), 0.5)
    assert n_step_costs([cost], replay, np.arange(4), 0.5, 3)[0] == pytest.approx(
        [0.15, 0.1, -0.05, 0.1]
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_multiplier_settles_just_inside_its_bound_in_any_units(unit):
    multiplier, rng, figures = Multiplier(Bound("x", "max", unit)), np.random.default_rng(0), []
    for _ in range(200):
        figures.append(6 / (1 + multiplier.value) + rng.normal(0, 0.05))
        multiplier.update(unit * figures[-1])
    assert 0.8 < np.mean(figures[100:]) < 0.995


@pytest.mark.parametrize(("reduction", "rises"), [("mean", False), ("max", True)])
def test_a_multiplier_rises_while_one_peak_in_six_is_outside(reduction, rises):
    multiplier = Cost(Bound("tilt", "max", 30), reduction).multiplier
    for tilt in [10, 10, 50, 10, 10, 10] * 10:
        multiplier.update(tilt)
    assert (multiplier.value > 1) == rises


@pytest.mark.parametrize("crashes", [[], [500]])
def test_a_share_is_not_taken_for_certain_from_a_few_successes(crashes):
    candidate = Candidate(0.0, SolveTest(1), 10, UNRANKED, [Bound("is_success", "min", 0.999)])
    while candidate.is_testing:
        figures = {"is_success": float(candidate.agent.episodes not in crashes)}
        candidate.agent.extend(Score([0], [1.0], [1], [figures], [[]]))
        candidate.count(1)
    assert candidate.solves == (not crashes)
    assert candidate.agent.episodes > 500


@pytest.mark.parametrize("more", [["env.workers=2"], ["backend=torch", FEW_UPDATES]])
def test_a_run_with_bounds_memory_and_draws_resumes_exactly(train_small, more):
    settings = ["env.id=tests.control.plants:Tank", "require.movement.max=0.1", *more]
    settings += ["policy.track=[0,1]", "policy.max_move=1", "env.randomize.leak=[0,1]"]
    settings.append("evaluation.episodes=2")
    whole = train_small(*settings, "stop.max_episodes=12").run_dir
    part = train_small(*settings, "stop.max_episodes=8").run_dir
    resume(part, ["stop.max_episodes=12"], progress=False)
    assert_same_training(whole, part)
    assert len({value for _, value in curves(whole)["multipliers/movement_max"]}) > 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["require.power=3"], "give a metric a min or a max"),
        (["require.power.most=3"], "as in require.power.max=0"),
        (["require.power.max=3"], "env.metrics.power=sum"),
        (["require.movment.max=3"], "Did you mean 'movement'"),
        (["require.too_hot.max=0"], "no step's info had the key 'too_hot'"),
        (["require.length={min: 5, max: 4}"], "min is above its max"),
        (["require.length.min=.nan"], "finite number"),
        (["require.length.min=1", "algorithm=intel_ac"], "no cost critics"),
    ],
)
def test_a_wrong_bound_is_refused(command, settings, message):
    code, _, err = command("train", *small(HEATER, *settings))
    assert (code, message in err) == (2, True), err
