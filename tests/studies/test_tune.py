import csv
import math
import shutil
from dataclasses import asdict

import optuna
import pytest
from optuna.trial import TrialState

from ddpg_lightning.config.loading import load_config
from ddpg_lightning.errors import InputError, Interrupted
from ddpg_lightning.studies.report.results import summarise
from ddpg_lightning.studies.report.runs import find_runs, read_run
from ddpg_lightning.studies.tune.scoring import Yardstick, score
from ddpg_lightning.studies.tune.space import DEFAULT_SPACE, Choices, Range, read_space
from ddpg_lightning.studies.tune.winner import verdict
from ddpg_lightning.studies.variants import plan_variants

TUNE = ("tune", "--config", "tiny.yaml", "--space", "space.yaml", "--out", "study", "--workers=1")


def stored_study(project):
    return optuna.load_study(study_name="tune", storage=f"sqlite:///{project.path}/study/tune.db")


def test_a_search_prunes_resumes_and_confirms_a_real_gain(project, in_process):
    (project.path / "space.yaml").write_text(
        "actor.learning_rate: {low: 1e-4, high: 3e-2, log: true}\nnetwork.hidden: [[16], [8, 8]]"
    )
    arguments = (*TUNE, "--seeds=0-1", "--fresh-seeds=10-14", "--trials=7")
    arguments += ("actor.learning_rate=1e-7", "critics.learning_rate=0.02", "gamma=0")
    arguments += ("stop.max_episodes=30", "evaluation.episodes=10", "evaluation.every_steps=999")
    arguments += ("updates.per_step=2", "soft_update.tau=0.5")
    with pytest.raises(Interrupted):
        in_process(*arguments, interrupt_before="trial-1/seed-1")
    begun = [trial.params for trial in stored_study(project).trials]

    output = project.run(*arguments)
    study = stored_study(project)
    assert [trial.params for trial in study.trials[: len(begun)]] == begun
    assert len({trial.params["actor.learning_rate"] for trial in study.trials}) == 7
    assert {trial.state for trial in study.trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    for trial in study.trials:
        runs = list(project.path.glob(f"study/trials/*/trial-{trial.number}/*/summary.json"))
        assert len(runs) == (1 if trial.state == TrialState.PRUNED else 2)
    best = load_config(project.path / "study/best.yaml")
    assert best.actor.learning_rate == study.best_params["actor.learning_rate"]
    assert "The gain is confirmed" in output

    in_process("report", "study")
    rows = csv.DictReader((project.path / "study/report-runs.csv").read_text().splitlines())
    assert {(row["variant"], int(row["seed"])) for row in rows} == {
        (name, seed)
        for name in ("start", f"trial-{study.best_trial.number}")
        for seed in range(10, 15)
    }

    with pytest.raises(InputError, match="the seeds were"):
        in_process(*arguments, "--seeds=0-2")
    with pytest.raises(InputError, match="warmup_steps was 20 and is now 5"):
        in_process(*arguments, "warmup_steps=5")
    (project.path / "space.yaml").write_text("noise.sigma: [0.1, 0.2]")
    with pytest.raises(InputError, match="search space"):
        in_process(*arguments)
    study.set_user_attr("settings", {"version": 2})
    with pytest.raises(InputError, match="format version 2"):
        in_process(*arguments)


def test_a_search_over_two_tasks_outlives_failed_trials(project, in_process, capsys):
    (project.path / "space.yaml").write_text("loss.name: [huber, 'toy_envs:absent']")
    arguments = (*TUNE, "--grid", "env.kwargs.scale=1,1000", "--seeds=0", "--fresh-seeds=1")
    assert in_process(*arguments, "--trials=3", "stop.max_episodes=6") == 0
    output = capsys.readouterr().out
    trials = stored_study(project).trials
    assert {"absent" in trial.user_attrs.get("failure", "") for trial in trials} == {True, False}
    assert output.count("too few seeds for an interval). That is no proof") == 2
    configs = list(map(load_config, project.path.glob("study/best-*.yaml")))
    assert sorted(config.env.kwargs["scale"] for config in configs) == [1, 1000]
    assert {config.loss.name for config in configs} == {"huber"}


def test_a_winner_that_is_the_starting_config_is_not_run_again(project, in_process, capsys):
    (project.path / "space.yaml").write_text("loss.name: [mse]")
    assert in_process(*TUNE, "--seeds=0", "--trials=1", "stop.max_episodes=1") == 0
    assert "nothing gained" in capsys.readouterr().out
    assert project.finished("study") == ["seed-0", "seed-0"]
    assert load_config(project.path / "study/best.yaml").loss.name == "mse"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("", "no key to tune"),
        ("version: 2\ngamma: [0.9]", "format version 2"),
        ("gama: [0.9]", "gamma"),
        ("gamma: 0.9", "a list of choices, or a range"),
        ("gamma: []", "a list of choices, or a range"),
        ("gamma: {low: 0.1, hi: 0.9}", "a list of choices, or a range"),
        ("gamma: {low: 0.9, high: 0.1}", "below high"),
        ("gamma: {low: 0, high: 1, log: true}", "above 0"),
        ("gamma: {low: 0, high: .nan}", "finite"),
        ("gamma: {low: 0.5, high: 2}", "gamma"),
        ("gamma.x: [1]", "no keys under it"),
        ("critics.count: {low: 1, high: 2.5}", "critics.count"),
        ("stop.max_episodes: [5, 50]", "cannot be tuned"),
        ("env: {kwargs: {scale: [1, 2]}}", "cannot be tuned"),
        ("noise.sigma: [1]\nnoise: {sigma: [2]}", "twice"),
    ],
)
def test_a_bad_space_is_refused_before_anything_runs(project, in_process, space, message):
    (project.path / "space.yaml").write_text(space)
    with pytest.raises(InputError, match=message):
        in_process(*TUNE)
    assert not (project.path / "study").exists()


def test_fresh_seeds_must_be_fresh(in_process):
    with pytest.raises(InputError, match="Seed 2 is in both"):
        in_process(*TUNE, "--seeds=0-2", "--fresh-seeds=2-9")


def test_a_damaged_database_is_named(project, in_process):
    shutil.copy(DEFAULT_SPACE, project.path / "space.yaml")
    (project.path / "study").mkdir()
    (project.path / "study/tune.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"Cannot read study/tune\.db"):
        in_process(*TUNE)


def test_a_key_s_type_decides_whether_a_range_is_whole(tmp_path):
    [task] = plan_variants([], [{}], ["env.id=Pendulum-v1"])
    path = tmp_path / "space.yaml"
    path.write_text("gamma: {low: 0, high: 1}\nreplay: {capacity: {low: 1e3, high: 1e6, log: yes}}")
    assert read_space(path, [task.config]) == {
        "gamma": Range(0, 1, log=False, whole=False),
        "replay.capacity": Range(1000, 1_000_000, log=True, whole=True),
    }


def test_the_default_space_fits_the_default_preset():
    tasks = plan_variants([], [{}], ["env.id=Pendulum-v1"])
    space = read_space(DEFAULT_SPACE, [task.config for task in tasks])
    assert space["target.n_step"] == Choices([1, 3, 5])


def test_scores_rank_sooner_above_later_above_near_above_far(write_run, tmp_path):
    def scored(name, *overrides, **results):
        run = read_run(write_run(tmp_path / name, 0, *overrides, **results))
        return score(run, Yardstick(final_return=-500, span=1000))

    threshold = "stop.threshold=-200"
    assert scored("sooner", threshold, solved_at=10) == pytest.approx(math.log2(11))
    assert scored("last moment", threshold, solved_at=100) == 1
    assert scored("near", threshold, means=[-450]) == pytest.approx(-0.2)
    assert scored("far", threshold, means=[-1200]) == pytest.approx(-0.5)
    assert scored("no threshold", means=[-250]) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("gain", "conclusion"),
    [(10, "gain is confirmed"), (0.5, "could be luck"), (-10, "starting config is better")],
)
def test_the_verdict_follows_the_interval(write_run, tmp_path, gain, conclusion):
    for seed in range(5):
        write_run(tmp_path / f"start{seed}", seed, means=[seed])
        write_run(tmp_path / f"winner{seed}", seed, "algorithm=td3", means=[seed + gain])
    [task] = summarise(find_runs([tmp_path]))
    assert conclusion in verdict(task, "td3")


def test_a_search_names_the_keys_that_intel_ac_ignores(caplog):
    read_space(DEFAULT_SPACE, [asdict(load_config(None, ["env.id=any", "algorithm=intel_ac"]))])
    assert "no effect: actor.learning_rate." in caplog.text


@pytest.mark.parametrize(("flag", "learns"), [("--maximize", False), ("--minimize", True)])
def test_a_search_aims_at_a_metric(project, in_process, capsys, flag, learns):
    (project.path / "space.yaml").write_text("actor.learning_rate: [1e-7, 1e-2]")
    arguments = (*TUNE, "--seeds=0", "--fresh-seeds=10", "--trials=4", "env.metrics.miss=mean")
    arguments += ("actor.learning_rate=1e-4", "critics.learning_rate=0.02", "gamma=0")
    arguments += ("stop.max_episodes=30", "evaluation.every_steps=999", "soft_update.tau=0.5")
    arguments += ("updates.per_step=2",)
    with pytest.raises(InputError, match="It has miss"):
        in_process(*arguments, flag, "mis")
    in_process(*arguments, flag, "miss")
    output = capsys.readouterr().out
    assert f"ends with a {'lower' if learns else 'higher'} miss" in output
    best = load_config(project.path / "study/best.yaml")
    assert best.actor.learning_rate == (1e-2 if learns else 1e-7)
    with pytest.raises(InputError, match="aimed at another figure"):
        in_process(*arguments)
