"""No command overwrites a file that it did not write, and none minds a closed pipe."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from ddpg_lightning.storage.outputs import LEDGER_NAME
from tests.toys import Reach

PAINTED = "env.id=tests.toys:Painted", "stop.max_episodes=1"
EVALUATE = "evaluate", "run", "--episodes=2"
MINE = b"player,episode,step,level\nagent,0,0,3.5\n"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("plant.csv", [*EVALUATE, "--data=plant.csv"]),
        ("plant.csv", [*EVALUATE, "--trace=plant.csv"]),
        ("clip.gif", [*EVALUATE, "--video=clip.gif"]),
        ("run/grid.png", [*EVALUATE, "--grid=env.max_episode_steps=2,3"]),
        ("main.c", ["export", "run", "main.c"]),
        ("run/report.md", ["report", "run"]),
    ],
)
def test_a_command_overwrites_only_its_own_unedited_output(command, trained, name, arguments):
    trained(*PAINTED)
    Path(name).write_bytes(MINE)
    before = sorted(Path().rglob("*"))
    code, _, err = command(*arguments)
    assert (code, f"{name} exists" in err, Path(name).read_bytes()) == (2, True, MINE)
    assert sorted(Path().rglob("*")) == before

    Path(name).write_bytes(b"")  # as mktemp leaves it
    assert [command(*arguments).code for _ in range(2)] == [0, 0]
    Path(name).write_bytes(edited := Path(name).read_bytes() + b"my note")
    assert (command(*arguments).code, Path(name).read_bytes()) == (2, edited)


def test_outputs_stay_ours_when_their_folder_moves_but_a_kept_copy_is_the_users(command, trained):
    trained(*PAINTED)
    assert command(*EVALUATE, "--data=out/log.csv").code == 0
    shutil.copy(Path("out").rename("moved") / "log.csv", "moved/kept.csv")
    assert command(*EVALUATE, "--seed=5", "--data=moved/log.csv").code == 0
    assert command(*EVALUATE, "--seed=5", "--data=moved/kept.csv").code == 2
    assert command(*EVALUATE, "--data=run/episodes.csv").code == 2
    assert "both name" in command(*EVALUATE, "--data=a.csv", "--trace=./a.csv").err


def test_the_report_of_a_release_that_kept_no_ledger_is_renewed(command, trained):
    trained(*PAINTED)
    assert command("report", "run").code == 0
    Path("run", LEDGER_NAME).unlink()
    assert command("report", "run").code == 0


@pytest.mark.parametrize("name", ["tracking.json", "episodes-whole.csv", "failures/seed-3.jsonl"])
def test_training_refuses_a_folder_with_a_file_that_it_might_write(command, small_config, name):
    Path("mine/failures").mkdir(parents=True)
    Path("mine", name).write_bytes(MINE)
    assert command("train", small_config, "run_dir=mine").code == 2


def test_data_costs_no_more_steps(command, trained, monkeypatch):
    trained()
    steps, step = [], Reach.step
    monkeypatch.setattr(Reach, "step", lambda *each: steps.append(1) or step(*each))
    command("evaluate", "run", "--episodes=10")
    plain = len(steps)
    command("evaluate", "run", "--episodes=10", "--data=log.csv")
    assert len(steps) == 2 * plain >= 2 * 200


@pytest.mark.parametrize("workers", [0, 2])
def test_data_holds_the_episodes_that_were_scored(command, trained, workers):
    trained()
    settings = "--baseline=random", "--json", "--data=log.csv", f"env.workers={workers}"
    scores = json.loads(command("evaluate", "run", "--episodes=5", *settings).out)
    with open("log.csv") as file:
        rows = list(csv.DictReader(file))
    for who, score in ("agent", scores), ("baseline", scores["baseline"]):
        own = [row for row in rows if row["player"] == who]
        assert [int(row["episode"]) for row in own] == sorted([*range(5)] * 21)
        assert sum(float(row["reward"] or 0) for row in own) / 5 == pytest.approx(score["mean"])


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_no_error_and_loses_no_output(start, trained, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    trained()
    process = start("evaluate.py", *EVALUATE[1:], "--grid=env.max_episode_steps=2,3")
    process.stdout.close()
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert Path("run/grid.png").exists()
