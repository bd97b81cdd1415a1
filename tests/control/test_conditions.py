import csv
import json
from pathlib import Path

import pytest

from ddpg_lightning import train
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.envs.randomizing import drawn
from tests.control.test_memory import NAMED, TANK
from tests.helpers import BRIEF, IDLE, rows, small

PLANTS = "tests.control.plants"
DRAWN = TANK, "env.randomize.leak=[0,1]", "env.metrics.leak=last", *IDLE


@pytest.fixture
def scores(command):
    def run(*arguments):
        code, out, err = command("evaluate", "--json", "--episodes=4", *arguments)
        assert code == 0, err
        return json.loads(out)

    return run


def test_each_episode_draws_from_its_seed_and_the_baseline_meets_the_same(trained, scores):
    run = trained(*DRAWN)
    leaks = [row["leak"] for row in rows(run / "episodes.csv")]
    assert len(set(leaks)) == 10
    assert 0 <= min(leaks) < max(leaks) <= 1
    both = scores(run, "--baseline=random")
    leaks = both["metrics"]["leak"]["values"]
    assert leaks == both["baseline"]["metrics"]["leak"]["values"]
    assert leaks[2:] == scores(run, "--seed=2")["metrics"]["leak"]["values"][:2]
    assert scores(run, "env.kwargs.leak=3")["metrics"]["leak"]["values"] == [3] * 4
    choices = scores(run, "env.randomize.leak=[5,6,7]")["metrics"]["leak"]["values"]
    assert set(choices) <= {5, 6, 7}


def test_reset_options_are_drawn_too(trained, scores):
    run = trained(TANK, BRIEF)
    level, *_ = scores(run, "env.randomize.reset_options.level=[7,8]")["unfamiliar"]
    assert (level["name"], level["episodes"]) == ("observation[0]", 4)
    assert 7 < level["met"][1] < 8


@pytest.mark.parametrize(
    ("held_out", "column", "low", "high"),
    [
        ("randomize.leak=[2,3]", "leak", 2, 3),
        ("kwargs.leak=4", "leak", 4, 4),
        ("wrappers={name: ClipReward, args: {min_reward: 1, max_reward: 2}}", "mean", 20, 20),
    ],
)
def test_evaluation_holds_conditions_out(trained, held_out, column, low, high):
    run = trained(*DRAWN, f"evaluation.env.{held_out}")
    assert low <= rows(run / "evaluations.csv")[-1][column] <= high
    assert rows(run / "episodes.csv") == rows(trained(*DRAWN, name="usual") / "episodes.csv")


def test_a_grid_puts_the_worst_case_first(command, trained, scores):
    run, grid = trained(*NAMED), ["--grid=env.kwargs.leak=0,-4,1", "--grid=env.kwargs.length=9"]
    conditions = scores(run, *grid)["conditions"]
    assert conditions[0]["condition"] == {"env.kwargs.leak": "-4", "env.kwargs.length": "9"}
    assert conditions[0]["mean"] == scores(run, "env.kwargs={leak: -4, length: 9}")["mean"]
    assert (run / "grid.png").read_bytes().startswith(b"\x89PNG")
    arguments = *grid, "--episodes=2", f"--baseline={PLANTS}:open_loop", "--plot=both.png"
    out = command("evaluate", run, *arguments).out
    assert "level out of training's range" in next(
        each for each in out.splitlines() if "=-4" in each
    )
    leads = [each["baseline"]["difference"] for each in scores(run, *arguments)["conditions"]]
    assert leads == sorted(leads)


def test_movement_is_the_actuators_under_any_wrapper(command, trained, scores):
    residual = (
        f"env.wrappers={{name: Residual, args: {{controller: {PLANTS}:Alternating, bound: 0.001}}}}"
    )
    run, baseline = trained(TANK, residual, BRIEF), f"--baseline={PLANTS}:Alternating"
    both = scores(run, baseline)
    means = {name: each["mean"] for name, each in both["baseline"]["metrics"].items()}
    assert means == {"length": 20, "terminated": 0, "movement": 3}
    assert both["metrics"]["movement"]["mean"] == pytest.approx(3, abs=0.002)
    assert "\n  movement " in command("evaluate", run, baseline, "--episodes=2").out


def test_a_metric_may_be_a_function_which_a_bare_file_may_not_import(command, trained, scores):
    metric = f"env.metrics.work={{function: {PLANTS}:valve_times_level, reduction: last}}"
    run = trained(TANK, metric, BRIEF)
    both = scores(run, "env.kwargs.length=1", f"--baseline={PLANTS}:Alternating")
    assert both["baseline"]["metrics"]["work"]["mean"] == 1.5 * 0.75
    bare = run / "policy.safetensors", f"--env={PLANTS}:Tank"
    code, _, err = command("evaluate", *bare)
    assert (code, "valve_times_level" in err) == (2, True)
    assert "work" in scores(*bare, metric)["metrics"]


def test_a_function_from_python_goes_to_the_workers(here):
    metric = {"function": lambda observation, action, info: 2, "reduction": "sum"}
    settings = {"env.metrics.two": metric}
    summary, _ = train(small("env.workers=1", BRIEF), settings, progress=False)
    assert summary["metrics"] == {"two": 40}


@pytest.mark.parametrize("wrappers", ["[]", "FlattenObservation"])
def test_a_trace_has_the_names_and_the_columns_chosen(command, trained, wrappers):
    files = "--trace=day.csv", "--trace=day.png", "--episodes=1", f"env.wrappers={wrappers}"
    assert command("evaluate", trained(*NAMED), *files, "--columns=act*,level").code == 0
    assert next(csv.reader(Path("day.csv").read_text().splitlines())) == [
        "player",
        "step",
        "action",
        "level",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trace=a.csv", "--columns=levl"], "Did you mean 'level'"),
        (["--columns=level"], "needs --trace"),
        (["--grid=leak=1,2"], "env.kwargs.leak=a,b"),
        (["--grid=env.kwargs.lek=1,2"], "env.kwargs.leak"),
        (["--grid=env.kwargs.leak=1", "--trace=a.csv"], "no --grid"),
        (["env.randomize.lek=[1,2]"], "env.randomize.leak"),
        (["env.randomize.leak=[2,1]"], "lower end first"),
        (["env.randomize.leak=2"], "is a range"),
        (["env.metrics.x={function: math:sqrt, reduction: sum}"], "(observation, action, info)"),
    ],
)
def test_wrong_conditions_are_refused(command, trained, arguments, message):
    code, _, err = command("evaluate", trained(*NAMED), *arguments)
    assert (code, message in err) == (2, True), err


@pytest.mark.parametrize("limit", ["null", "20"])
def test_a_wrapper_reaches_the_plant_under_ours(trained, scores, limit):
    more = f"env.wrappers={PLANTS}:Leaking", f"env.max_episode_steps={limit}"
    assert scores(trained(*DRAWN), *more)["metrics"]["leak"]["mean"] == 1.5


def test_each_draw_has_its_own_instance_and_time_limit(trained, scores):
    draws = "env.randomize={steps: [5,7,9], leak: [0,1,2]}", "env.max_failures=30", "--episodes=30"
    played = scores(trained(*DRAWN), f"--env={PLANTS}:limited_tank", *draws)
    drew = {seed: drawn({"steps": [5, 7, 9], "leak": [0, 1, 2]}, seed)[0] for seed in range(30)}
    assert played["seeds"] == [seed for seed in drew if drew[seed]["leak"] != 2]
    assert played["lengths"] == [drew[seed]["steps"] for seed in played["seeds"]]


def test_a_value_is_fixed_or_drawn_as_it_was_typed():
    file = {"env": {"id": "any", "kwargs": {"a": 1}, "randomize": {"b": [0, 1]}}}
    env = load_config(file, ["env.randomize.a=[0,1]", "env.kwargs.b=5"]).env
    assert (env.kwargs, env.randomize) == ({"b": 5}, {"a": [0, 1]})
    with pytest.raises(ValueError, match="Keep one"):
        load_config(file, ["env.randomize.a=[0,1]", "env.kwargs.a=5"])


def test_a_run_as_baseline_meets_the_held_out_wrappers_too(trained, train_small):
    held_out = "evaluation.env.wrappers={name: ClipReward, args: {min_reward: 1, max_reward: 2}}"
    summary = train_small(
        TANK, held_out, f"baseline={trained(TANK, BRIEF)}", "stop.max_episodes=1"
    ).summary
    assert summary["baseline"]["return"] == summary["final_return"] == 20
