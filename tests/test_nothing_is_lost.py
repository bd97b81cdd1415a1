import json
import re
from pathlib import Path

import pytest

from ddpg_lightning import load_policy, resume
from ddpg_lightning.callbacks import evaluation
from ddpg_lightning.storage.csv_log import CsvLog
from tests.helpers import BRIEF, IDLE, files, rows


def test_training_longer_keeps_a_best_policy_that_closed_the_run(train_small):
    first = train_small("evaluation.every_steps=1e6", "stop.max_episodes=25", "run_dir=run")
    assert first.summary["best_return"] == first.summary["final_return"]
    before = files("run")["policy.safetensors"]

    # From here on every policy scores less.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.toys.abs", lambda position: 100.0, raising=False)
        settings = ["stop.max_episodes=27", "checkpoint.check_env=false"]
        longer = resume("run", settings, progress=False)
    assert longer.summary["final_return"] < longer.summary["best_return"]
    assert longer.summary["best_return"] == first.summary["best_return"]
    assert files("run")["policy.safetensors"] == before


@pytest.mark.parametrize("threshold", ["null", "-1e9"])
def test_a_run_that_is_out_of_time_still_scores_its_last_policy(
    train_small, monkeypatch, caplog, threshold
):
    monkeypatch.setattr(evaluation, "OVERRUN_SECONDS", 0)
    result = train_small("stop.max_minutes=1e-9", f"stop.threshold={threshold}")
    (scored,) = rows(result.run_dir / "evaluations.csv")
    assert (scored["episodes"], scored["mean"]) == (10, result.summary["final_return"])
    assert ("Time ran out" in caplog.text) == (threshold != "null")


@pytest.mark.parametrize(
    ("how", "seed", "where"), [("raise", 1, "training"), ("nan", 0, "evaluation")]
)
def test_a_failing_simulator_loses_only_that_episode(command, small_config, how, seed, where):
    settings = "env.id=tests.untidy:Brittle", f"env.kwargs.how={how}", "stop.max_episodes=30"
    settings += ("warmup_steps=500", "warmup_episodes=null")  # so that few resumes must record
    outcome, failures = command("train", small_config, *settings, f"seed={seed}", "run_dir=run"), []
    while outcome.code:
        assert (outcome.code, len(failures) < 15) == (1, True)
        failures.append("training" if "of training episode" in outcome.err else "evaluation")
        saved = int(re.search(r"last checkpoint is at episode (\d+)", outcome.err)[1])
        assert saved == len(rows("run/episodes.csv"))
        outcome = command("train", "--resume=run")

    assert [row["steps"] for row in rows("run/episodes.csv")] == list(range(20, 601, 20))
    counted = json.loads(Path("run/summary.json").read_text())["failed_episodes"]
    assert counted == {kind: failures.count(kind) for kind in ("training", "evaluation")}
    assert counted[where] > 1
    assert ("simulator failed" in command("report", "run").out) == (where == "evaluation")


def test_a_simulator_that_changes_the_working_folder(command, small_config, here):
    settings = "env.id=tests.untidy:Wandering", *IDLE, "run_dir=run"
    assert command("train", small_config, *settings).code == 0
    assert command("train", "--resume=run", "stop.max_episodes=11").code == 0
    assert command("evaluate", "run", "--trace=trace.csv").code == 0
    assert (Path.cwd(), len(rows("run/episodes.csv"))) == (here, 11)
    assert Path("trace.csv").exists()


def test_the_remedy_for_keys_that_cannot_be_saved_works(train_small):
    settings = "env.id=tests.envs.kinds:zoned", "env.wrappers=FlattenObservation"
    assert load_policy(train_small(*settings, BRIEF).run_dir)([0.5]).shape == (1,)


def test_rows_wait_while_a_spreadsheet_holds_their_file(here, monkeypatch, caplog):
    table, usual = CsvLog(here / "episodes.csv"), Path.open

    def held(path, mode="r", *rest, **more):
        if path == table.path and mode == "ab":
            raise PermissionError
        return usual(path, mode, *rest, **more)

    table.append(1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", held)
        table.append(2)
        table.close()
    assert Path("episodes-whole.csv").read_text() == "1\n2\n"
    assert "open in another program" in caplog.text
    table.append(3)
    assert table.path.read_text() == "1\n2\n3\n"


@pytest.mark.parametrize("how", ["exit", "close", "rebuild", "bounds"])
def test_other_ways_of_failing_save_the_run_too(command, small_config, monkeypatch, how):
    monkeypatch.setattr("tests.untidy.GivesUp.episodes", 0)
    settings = ["env.id=tests.untidy:GivesUp", f"env.kwargs.how={how}", "env.rebuild=true"]
    settings += ["evaluation={episodes: 1, every_steps: 1000}", "run_dir=run"]
    code, _, err = command("train", small_config, *settings)
    assert (code, "The last checkpoint is at episode 2," in err) == (1 + (how == "bounds"), True)


def test_a_seed_that_fails_does_not_keep_a_run_from_starting(train_small, caplog):
    settings = "env.id=tests.untidy:FailsOnSomeSeeds", "gamma=auto", "evaluation.episodes=1"
    assert train_small(*settings, "stop.max_episodes=1").summary["episodes"] == 1
    assert "The probe leaves out an episode" in caplog.text


def test_a_module_that_changes_the_working_folder(command, small_config, here):
    Path("data").mkdir()
    Path("data/gain.txt").write_text("2")
    Path("moving_module.py").write_text(
        "import os, pathlib, tests.untidy\nos.chdir('data')\nclass Plant(tests.untidy.Echo):\n"
        "    def bonus(self): return float(pathlib.Path('gain.txt').read_text())\n"
    )
    settings = "env.id=moving_module:Plant", BRIEF, "run_dir=run"
    assert command("train", small_config, *settings).code == 0
    assert len(rows(here / "run/episodes.csv")) == 3
