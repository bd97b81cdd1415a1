import csv
import math
import re
import shlex
import shutil
from dataclasses import asdict

import optuna
import pytest
from optuna.trial import TrialState

from ddpg_lightning.config.loading import load_config
from ddpg_lightning.errors import InputError, Interrupted
from ddpg_lightning.studies.report.runs import find_runs, read_run
from ddpg_lightning.studies.tune import search, winner
from ddpg_lightning.studies.tune.scoring import Reference, score
from ddpg_lightning.studies.tune.space import DEFAULT_SPACE, Choices, Range, read_space
from ddpg_lightning.studies.tune.winner import verdict
from ddpg_lightning.studies.variants import plan_variants

TUNE = ("tune", "--config", "tiny.yaml", "--space", "space.yaml", "--out", "study", "--workers=1")


def stored_study(project):
    return optuna.load_study(study_name="tune", storage=f"sqlite:///{project.path}/study/tune.db")


def test_a_search_prunes_resumes_and_confirms_a_real_gain(project, in_process, capsys):
    (project.path / "space.yaml").write_text(
        "actor.learning_rate: {low: 1e-4, high: 3e-2, log: true}\nnetwork.hidden: [[16], [8, 8]]"
    )
    arguments = (*TUNE, "--seeds=0-1", "--fresh-seeds=10-14", "--trials=7")
    arguments += ("actor.learning_rate=1e-7", "critics.learning_rate=0.02", "gamma=0")
    arguments += ("stop.max_episodes=30", "evaluation.episodes=10", "evaluation.every_steps=999")
    arguments += ("updates.per_step=2", "soft_update.tau=0.5", "backend=fused")
    with pytest.raises(Interrupted):
        in_process(*arguments, interrupt_before="trial-1/seed-1")
    begun = [trial.params for trial in stored_study(project).trials]

    assert in_process(*arguments) == 0
    output = capsys.readouterr().out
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
    assert "To train with it: python train.py --config study/best.yaml" in output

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
    with pytest.raises(InputError, match="study format is version 2"):
        in_process(*arguments)


def test_a_search_over_two_tasks_outlives_failed_trials(project, in_process, capsys):
    (project.path / "space.yaml").write_text("loss.name: [huber, 'toy_envs:absent']")
    arguments = (*TUNE, "--grid", "env.kwargs.scale=1,1000", "--seeds=0", "--fresh-seeds=1")
    assert in_process(*arguments, "--trials=3", "stop.max_episodes=6") == 0
    output = capsys.readouterr().out
    trials = stored_study(project).trials
    assert {"absent" in trial.user_attrs.get("failure", "") for trial in trials} == {True, False}
    assert output.count("too few seeds for an interval). That is no proof") == 2
    assert "loss.name=huber" in output
    assert "To train with it" not in output
    assert best_values(project) == {"best": (1, "mse"), 1: (1, "mse"), 1000: (1000, "mse")}


def best_values(project):
    """The scale and the loss in best.yaml, and in each task's own file."""
    found = {}
    for path in project.path.glob("study/best*.yaml"):
        config = load_config(path)
        scale = config.env.kwargs["scale"]
        found["best" if path.stem == "best" else scale] = scale, config.loss.name
    return found


def test_each_task_s_file_holds_only_what_is_confirmed_on_it(
    project, in_process, capsys, monkeypatch
):
    (project.path / "space.yaml").write_text("loss.name: [huber]")
    arguments = (*TUNE, "--grid=env.kwargs.scale=1,1000", "--seeds=0", "--trials=1")
    arguments += ("stop.max_episodes=1",)
    starting = {"best": (1, "mse"), 1: (1, "mse"), 1000: (1000, "mse")}
    monkeypatch.setattr(
        winner, "verdict", lambda starts, *_: (starts[0].settings["env.kwargs.scale"] > 1, "")
    )
    for stop in "*trial-0*/seed-0", "*trial-0*/seed-1":
        with pytest.raises(Interrupted):
            in_process(*arguments, "--fresh-seeds=1", interrupt_before=stop)
        assert best_values(project) == starting

    assert in_process(*arguments, "--fresh-seeds=1") == 0
    confirmed = starting | {1000: (1000, "huber")}
    assert best_values(project) == confirmed
    [command] = re.findall("To train with it: (.*)", capsys.readouterr().out)
    assert load_config(shlex.split(command)[-1]).loss.name == "huber"

    # Searching further loses no confirmed gain, but checking it again may overturn it.
    with pytest.raises(Interrupted):
        in_process(*arguments, "--trials=2", interrupt_before="*trial-1*/seed-0")
    assert best_values(project) == confirmed
    with pytest.raises(Interrupted):
        in_process(*arguments, "--fresh-seeds=1-2", interrupt_before="seed-2")
    assert best_values(project) == starting


def test_one_lucky_first_seed_does_not_escape_the_pruner(project, in_process, monkeypatch):
    means = [[0, 0, 0]] * 4 + [[3, -5], [-1], [1, 1, 1]]
    scores = iter([0, 0, 0, *(score for trial in means for score in trial)])
    monkeypatch.setattr(search, "score", lambda *_: next(scores))
    (project.path / "space.yaml").write_text("loss.name: [mse]")
    assert in_process(*TUNE, "--seeds=0-2", "--trials=7", "stop.max_episodes=1") == 0
    lucky, poor, good = stored_study(project).trials[4:]
    assert (lucky.state, lucky.intermediate_values) == (TrialState.PRUNED, {1: 3, 2: -1})
    assert (poor.state, poor.intermediate_values) == (TrialState.PRUNED, {1: -1})
    assert (good.state, good.value) == (TrialState.COMPLETE, 1)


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
        ("version: 2\ngamma: [0.9]", "study format is version 2"),
        ("gama: [0.9]", "gamma"),
        ("gamma: 0.9", "a list of choices, or a range"),
        ("gamma: []", "a list of choices, or a range"),
        ("gamma: {low: 0.1, hi: 0.9}", "a list of choices, or a range"),
        ("gamma: {low: 0.9, high: 0.1}", "below high"),
        ("gamma: {low: 0, high: 1, log: true}", "above 0"),
        ("gamma: {low: 0, high: .nan}", "finite"),
        ("gamma: {low: 0.5, high: 2}", "gamma"),
        ("gamma.x: [1]", "unknown key 'gamma.x'"),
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
        return score(run, Reference(final_return=-500, span=1000))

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
    starts, winners = (find_runs(list(tmp_path.glob(f"{name}*"))) for name in ("start", "winner"))
    is_confirmed, finding = verdict(starts, winners)
    assert (is_confirmed, conclusion in finding) == (gain == 10, True)


def test_killed_runs_of_the_start_confirm_no_gain(write_run, tmp_path):
    for seed in range(15):
        write_run(tmp_path / f"start/{seed}", seed, means=[9], finished=seed == 0)
        write_run(tmp_path / f"winner/{seed}", seed, "algorithm=td3", means=[1])
    is_confirmed, finding = verdict(*(find_runs([tmp_path / name]) for name in ("start", "winner")))
    assert (is_confirmed, "probability 0.00" in finding) == (False, True)


def test_a_search_names_the_keys_that_intel_ac_ignores(caplog):
    read_space(DEFAULT_SPACE, [asdict(load_config(None, ["env.id=any", "algorithm=intel_ac"]))])
    assert "no effect: actor.learning_rate." in caplog.text


@pytest.mark.parametrize(("flag", "learns"), [("--maximize", False), ("--minimize", True)])
def test_a_search_aims_at_a_metric(project, in_process, capsys, flag, learns):
    (project.path / "space.yaml").write_text("actor.learning_rate: [1e-7, 1e-2]")
    arguments = (*TUNE, "--seeds=0", "--fresh-seeds=10", "--trials=4", "env.metrics.miss=mean")
    arguments += ("actor.learning_rate=1e-4", "critics.learning_rate=0.02", "gamma=0")
    arguments += ("stop.max_episodes=30", "evaluation.every_steps=999", "soft_update.tau=0.5")
    arguments += ("updates.per_step=2", "backend=fused")
    with pytest.raises(InputError, match="It has miss"):
        in_process(*arguments, flag, "mis")
    in_process(*arguments, flag, "miss")
    output = capsys.readouterr().out
    assert f"ends with a {'lower' if learns else 'higher'} miss" in output
    assert re.search(f"The winner, .*: actor.learning_rate={1e-2 if learns else 1e-7}\n", output)
    assert load_config(project.path / "study/best.yaml").actor.learning_rate == 1e-4
    with pytest.raises(InputError, match="had another objective"):
        in_process(*arguments)


@pytest.mark.parametrize(
    ("values", "entropy"),
    [
        ({"noise.sigma": 0.4}, None),
        ({"noise.sigma": 0.4, "noise.entropy": -2}, -2),
        ({"soft_update.tau": 0.1}, -1),
    ],
)
def test_a_tuned_sigma_replaces_the_learned_noise(values, entropy):
    (trial,) = search.variants_of(plan_variants([], [{}], ["env.id=Pendulum-v1"]), "trial", values)
    assert trial.config["noise"]["entropy"] == entropy


@pytest.mark.parametrize("values", [{"updates.per_step": 0.25}, {"gamma": 0.9}])
def test_a_tuned_value_acts_as_a_typed_one(values):
    (trial,) = search.variants_of(plan_variants([], [{}], ["env.id=Pendulum-v1"]), "trial", values)
    assert load_config(trial.config) == load_config(None, {"env.id": "Pendulum-v1"} | values)
