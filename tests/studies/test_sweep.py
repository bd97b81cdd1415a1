import csv
import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from ddpg_lightning import load_config, train
from ddpg_lightning.cli.study_output import console
from ddpg_lightning.config.grid import grid_points, parse_seeds
from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.naming import folder_name

SWEEP = ("sweep", "--config", "tiny.yaml", "--out", "study")


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/seed-*/*")}


@pytest.fixture
def study(project, swept):
    return shutil.copytree(swept.path / "study", project.path / "study")


def test_seeds_are_added_and_finished_runs_are_left_alone(project, in_process, study, capsys):
    before = files_of(study)
    assert in_process(*SWEEP, "--seeds", "3-4") == 0
    assert "1 already finished" in capsys.readouterr().out
    assert before.items() < files_of(study).items()
    assert len({tuple(rows) for rows in project.episodes("study").values()}) == 5
    in_process("report", "study")
    [row] = csv.DictReader((study / "report.csv").read_text().splitlines())
    assert (row["task"], row["variant"], row["seeds"]) == ("toy_envs:Aim", "td3", "5")


@pytest.mark.usefixtures("in_process")
def test_a_reused_worker_gives_the_episodes_of_a_lone_run(project, swept):
    train(load_config("tiny.yaml", ["seed=3", "run_dir=alone/seed-3"]), progress=False)
    assert project.episodes("alone")["seed-3"] == swept.episodes("study")["seed-3"]


def test_a_failure_or_a_death_stops_no_other_run_and_is_tried_again(project, in_process):
    project.switch.mkdir()
    arguments = (*SWEEP, "--grid", "env.kwargs.fate=raise,die,none", "--seeds", "0", "--workers=1")
    arguments += (f"env.kwargs.switch={project.switch}",)
    listed = project.run(*arguments, code=1).partition("2 runs failed:")[2]
    assert "fate=raise, seed 0" in listed
    assert "the [red]pump[/red] broke" in listed
    assert "fate=die, seed 0: Its worker process died (signal 9" in listed
    [log] = (project.path / "study").glob("*/*raise*/seed-0.log")
    assert log.name in listed
    assert "the pump is making a noise" in log.read_text()
    assert len(project.finished("study")) == 1

    project.switch.rmdir()
    assert in_process(*arguments) == 0
    assert len(project.finished("study")) == 3


def test_a_stopped_sweep_leaves_no_orphan_and_carries_on(project, swept, in_process):
    project.switch.mkdir()
    arguments = (*SWEEP, "--seeds=0-3", "env.kwargs.fate=hold")
    arguments += (f"env.kwargs.switch={project.switch}",)

    def stop(workers, number, code):
        sweep = project.start(*arguments, "--workers", workers)
        held = project.held_workers(workers, sweep)
        with pytest.raises(InputError, match="Another sweep or tune is using study"):
            in_process(*arguments)
        family = psutil.Process(sweep.pid).children(recursive=True)
        assert len(family) == 2 * workers
        os.killpg(sweep.pid, number)
        project.finish(sweep, code)
        project.wait_for_end_of(family)
        for worker in held:
            project.release(worker)
        return {seed: len(rows) for seed, rows in project.episodes("study").items()}

    assert stop(2, signal.SIGINT, code=130) == {"seed-0": 12, "seed-1": 12}
    in_process("report", "study")
    [row] = csv.DictReader((project.path / "study/report.csv").read_text().splitlines())
    assert (row["seeds"], row["unfinished"]) == ("4", "4")

    # A run that began again, in place of carrying on, would come to the hold again.
    assert stop(1, signal.SIGKILL, code=-9) == {"seed-0": 20, "seed-1": 20, "seed-2": 12}
    project.switch.rmdir()
    assert in_process(*arguments) == 0
    assert project.episodes("study") == swept.episodes("study")


def test_a_terminal_gets_the_live_table(swept):
    for text in ("Running", "toy_envs:Aim", "Time left: about", "4 of 4 done"):
        assert text in swept.screen


def test_the_live_table_shows_names_as_typed(project, in_process, monkeypatch, capsys):
    monkeypatch.setattr(console, "is_interactive", True)
    monkeypatch.setattr(console, "size", (150, 50))
    label = "env.kwargs.label='[red]../:smile:'"
    assert in_process(*SWEEP, "--seeds=0", f"--grid={label}", "stop.max_episodes=1") == 0
    assert label in capsys.readouterr().out.partition("Variant")[2]
    assert len(list((project.path / "study").glob("*/*/seed-0/summary.json"))) == 1


def test_other_settings_are_refused_and_nothing_changes(in_process, study):
    before = files_of(study)
    with pytest.raises(InputError, match=r"gamma was 0\.99 and is now 0\.5"):
        in_process(*SWEEP, "--seeds", "5", "gamma=0.5")
    assert files_of(study) == before
    [manifest] = study.rglob("variant.json")
    assert json.loads(manifest.read_text())["seeds"] == [0, 1, 2, 3]


def test_a_key_that_is_set_no_more_is_refused_too(project, in_process):
    arguments = (*SWEEP, "--seeds=0", "stop.max_episodes=1")
    assert in_process(*arguments, "gamma=0.5") == 0
    with pytest.raises(InputError, match=r"gamma was 0\.5 and is now 0\.99"):
        in_process(*arguments)


@pytest.mark.parametrize("name", ["sweep", "tune"])
def test_windows_is_told_what_it_needs_before_any_writing(project, in_process, monkeypatch, name):
    monkeypatch.delattr(os, "killpg")
    with pytest.raises(InputError, match="Run them in WSL"):
        in_process(name, *SWEEP[1:])
    assert not (project.path / "study").exists()


def test_the_parent_of_a_cpu_sweep_imports_no_torch(project, study):
    program = (
        "import sys; from ddpg_lightning.cli.main import main\n"
        f"print(main({[*SWEEP, '--seeds=0']}), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=project.path, text=True)
    assert output.endswith("0 False\n")


def test_a_newer_study_is_refused(in_process, study):
    [manifest] = study.rglob("variant.json")
    manifest.write_text('{"version": 2}')
    with pytest.raises(InputError, match="study format is version 2"):
        in_process(*SWEEP)


def test_a_run_that_never_began_still_counts_in_the_report(in_process, study):
    shutil.rmtree(next(study.rglob("seed-1")))
    in_process("report", study)
    [row] = csv.DictReader((study / "report.csv").read_text().splitlines())
    assert (row["seeds"], row["unfinished"]) == ("4", "1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid gamma=0.9,7", "gamma"),
        ("--grid gama=0.9,0.8", "gamma"),
        ("--grid gamma=0.9,0.90", "same config"),
        ("--grid gamma=0.9,", "no empty value"),
        ("--grid gamma", "key=a,b"),
        ("--grid gamma=0.9,0.8 --grid gamma=0.7", "twice"),
        ("gamma=0.5 --grid gamma=0.9,0.8", "gamma"),
        ("--grid seed=1,2", "Use --seeds"),
        ("run_dir=x", "Use --out"),
        ("--grid env.id=Pendulum-v1,Pendlum-v1", "Did you mean 'Pendulum-v1'"),
        ("env.kwargs.fat=none", "env.kwargs.fate"),
        ("noise.name=absent:Noise", "noise.name: no module 'absent'"),
        ("--config absent.yaml", "absent.yaml"),
        ("--seeds 9-0", "backwards"),
        ("--seeds ten", "such as 0-9"),
        ("--seeds 0-4000000000", "more than 100,000"),
        ("--seeds 4294967296", "largest seed"),
        ("--out tiny.yaml", "Cannot make the folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(in_process, project, arguments, message):
    with pytest.raises(InputError, match=message):
        in_process(*SWEEP, *arguments.split())
    assert not (project.path / "study").exists()


def test_two_configs_of_one_name_do_not_share_a_folder(in_process, project):
    (project.path / "other").mkdir()
    (project.path / "other/tiny.yaml").write_text("env: {id: 'toy_envs:Aim'}")
    with pytest.raises(InputError, match="different names"):
        in_process(*SWEEP, "--config", "other/tiny.yaml")


def test_seeds_and_grids_are_read_as_typed():
    assert parse_seeds("7,0-2,2") == [0, 1, 2, 7]
    assert grid_points(["a=[64,64],[8]", "b='x,y',it's,{c: 1, d: 2}"]) == [
        {"a": a, "b": b} for a in ("[64,64]", "[8]") for b in ("'x,y'", "it's", "{c: 1, d: 2}")
    ]


def test_any_text_makes_one_plain_folder_name_of_its_own():
    texts = ["..", ".", "", "a/b", "a_b", "a:b", "-rf", "x" * 300, "x" * 301, "é", "è", "a\nb"]
    names = list(map(folder_name, texts))
    assert len(set(names)) == len(texts)
    assert all(name[0].isalnum() and "/" not in name and len(name) < 100 for name in names)
