"""The user's own figures, other conditions, wrappers and traces."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import BRIEF, curves, rows

METERED = "env.id=tests.toys:Metered"


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def returns(command, *arguments):
    code, out, err = command("evaluate", *arguments, "--json", "--episodes=4")
    assert code == 0, err
    return json.loads(out)["returns"]


def test_a_metric_reaches_every_output(command, train_small):
    result = train_small(METERED, "env.metrics.number=sum", "stop.max_episodes=2", "run_dir=run")
    for name in "episodes", "evaluations":
        assert {row["number"] for row in rows(f"run/{name}.csv")} == {210}
    assert curves("run")["train_metrics/number"] == [(20, 210), (40, 210)]
    assert curves("run")["eval_metrics/number"] == [(40, 210)]
    assert result.summary["metrics"] == {"number": 210}
    assert command("report", "run").code == 0
    assert float(table("run/report.csv")[0]["number"]) == 210
    for how, value in ("sum", 210), ("mean", 10.5), ("max", 20), ("last", 20):
        out = command("evaluate", "run", f"env.metrics.number={how}", "--json", "--episodes=2").out
        assert json.loads(out)["metrics"]["number"]["mean"] == value


def test_a_metric_of_the_last_step_alone_whose_name_is_a_formula(command, train_small):
    train_small(METERED, 'env.metrics={"=end": last}', BRIEF, "run_dir=run")
    command("report", "run")
    command("evaluate", "run", "--trace=run/trace.csv")
    for name in "episodes", "evaluations", "report", "report-runs", "trace":
        assert abs(float(table(f"run/{name}.csv")[-1]["'=end"])) <= 2


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("env.metrics.efort=sum", 2, "Did you mean 'effort'"),
        ("env.metrics.effort=total", 2, "'sum' or 'mean'"),
        ("env.metrics.label=last", 1, "info['label'] is not one finite number"),
        ("env.wrappers=[FlatenObservation]", 2, "Did you mean 'FlattenObservation'"),
        ("env.wrappers=[{name: ClipReward, args: {min: 0}}]", 2, "args.min_reward"),
        ("env.wrappers=[{name: ClipReward, min_reward: 0}]", 2, "{name: NAME, args: {...}}"),
        ("env.wrappers=[Residual]", 2, "'controller'"),
        (
            "env.wrappers=[{name: Residual, args: {controller: tests.toys:idle, bound: 0}}]",
            2,
            "bound",
        ),
        ("evaluation.env.kwargs.prize=2", 2, "evaluation.env.kwargs"),
        ("stop.threshold=baseline", 2, "needs one"),
        ("baseline=nowhere", 2, "not a run folder"),
    ],
)
def test_a_bad_setting_is_named(command, small_config, setting, code, message):
    outcome = command("train", small_config, METERED, setting)
    assert (outcome.code, message in outcome.err) == (code, True), outcome.err
    assert not Path("runs").exists()


def test_evaluate_takes_other_arguments_and_reset_options(command, train_small):
    run = train_small(METERED, "stop.max_episodes=1").run_dir
    usual = returns(command, run)
    assert returns(command, run, "env.kwargs.price=3") == pytest.approx([3 * x for x in usual])
    assert len(set(returns(command, run, "env.reset_options.start=1.5"))) == 1 < len(set(usual))
    assert "does not apply" in command("evaluate", run, "gamma=0.5").err


def test_training_evaluates_on_held_out_conditions(train_small):
    train_small(METERED, "run_dir=usual")
    train_small(METERED, "run_dir=held", "evaluation.env.kwargs.price=3")
    assert rows("held/episodes.csv") == rows("usual/episodes.csv")
    usual, held = (
        [row["mean"] for row in rows(f"{run}/evaluations.csv")] for run in ("usual", "held")
    )
    assert held == pytest.approx([3 * mean for mean in usual])
    train_small(METERED, "run_dir=fixed", BRIEF, "evaluation.env.reset_options.start=1")
    assert {row["std"] for row in rows("fixed/evaluations.csv")} == {0}


def test_gymnasiums_wrappers_apply_in_order_and_a_controller_sees_through_them(
    command, train_small
):
    wrappers = "[FlattenObservation, {name: ClipReward, args: {max_reward: -3}}]"
    result = train_small(METERED, f"env.wrappers={wrappers}", "baseline=tests.toys:Tiring", BRIEF)
    assert result.policy.observation_space.shape == (1,)
    assert result.summary["final_return"] == result.summary["baseline"]["return"] == -60
    assert returns(command, result.run_dir) == [-60] * 4


def test_a_bare_file_imports_no_wrapper_unless_asked(command, train_small):
    residual = "{name: Residual, args: {controller: tests.toys:idle}}"
    run = train_small(
        "env.id=Pendulum-v1",
        "env.max_episode_steps=9",
        f"env.wrappers={residual}",
        "stop.max_episodes=1",
    ).run_dir
    file = run / "policy.safetensors"
    assert "tests.toys:idle" in command("evaluate", file).err
    assert "may not import" in command("evaluate", run, f"--baseline={file}").err
    assert returns(command, file, f"env.wrappers={residual}") == returns(command, run)


def test_a_trace_has_names_and_physical_units(command, train_small):
    residual = "{name: Residual, args: {controller: tests.toys:Tiring, bound: 0.01}}"
    run = train_small(METERED, f"env.wrappers={residual}", "env.metrics.effort=sum", BRIEF).run_dir
    arguments = "--baseline=tests.toys:idle", "env.reset_options.start=1.5", "--seed=3"
    total = returns(command, run, *arguments, "--trace=new/a.csv", "--trace=a.PNG")[0]
    steps = table("new/a.csv")
    assert list(steps[0]) == ["player", "step", "metres", "action", "reward", "effort"]
    assert [row["player"] for row in steps] == ["agent"] * 20 + ["baseline"] * 20
    first = [float(cell) for cell in list(steps[0].values())[1:]]
    assert first == pytest.approx([0, 1.5, -10, -1.3, 10], abs=0.02)
    assert sum(float(row["reward"]) for row in steps[:20]) == pytest.approx(total)
    pixels = np.array(Image.open("a.PNG").convert("RGB"), int)
    for colour in (0, 114, 178), (213, 94, 0):  # the agent's lines, and the baseline's
        assert (np.abs(pixels - colour).max(axis=2) < 30).sum() > 500
    before = Path(run, "episodes.csv").read_bytes()
    assert command("evaluate", run, f"--trace={run}/episodes.csv").code == 2
    assert Path(run, "episodes.csv").read_bytes() == before
    assert ".csv or .png" in command("evaluate", run, "--trace=a.txt").err


def test_a_wrapper_finds_the_time_limit(command, train_small):
    timed = "env.id=Pendulum-v1", "env.wrappers=TimeAwareObservation", "env.max_episode_steps=30"
    result = train_small(*timed, "baseline=random", "stop.max_episodes=1")
    assert result.policy.observation_space.high[-1] == 30 == result.summary["steps"]
    err = command("evaluate", result.run_dir, "env.metrics.cost=sum", "--episodes=2").err
    assert "no step's info" in err
