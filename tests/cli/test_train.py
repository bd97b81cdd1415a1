import itertools
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import BRIEF, FEW_UPDATES, IDLE, ROOT, assert_same_run, curves, files, rows


def test_both_scripts_on_the_lander(start):
    settings = ["stop.max_episodes=4", "warmup_steps=100", "updates.per_episode=0"]
    settings += ["run_dir=Läufe/着陆 1"]
    training = start("train.py", "--config", ROOT / "configs/lunar.yaml", *settings)
    out, err = training.communicate()
    assert training.returncode == 0
    assert all(line.startswith("Ending early pays") for line in err.splitlines())
    assert "\x1b" not in out
    assert "Not solved: the episode budget (stop.max_episodes) ran out after 4 episodes" in out
    assert "evaluate.py 'Läufe/着陆 1'" in out
    assert "tensorboard --logdir 'Läufe/着陆 1'" in out

    run = Path("Läufe/着陆 1")
    summary, episodes = json.loads((run / "summary.json").read_text()), rows(run / "episodes.csv")
    recent = sum(row["return"] for row in episodes) / 4
    assert f"episode 4 | {summary['steps']:,} steps | return {recent:,.1f} | best eval" in out
    totals = list(itertools.accumulate(row["length"] for row in episodes))
    assert [row["steps"] for row in episodes] == totals
    assert (summary["steps"], summary["updates"]) == (totals[-1], totals[-1] - 100)
    assert (summary["solved"], summary["threshold"], summary["backend"]) == (False, 200, "fused")
    assert summary["eval_steps"] > 0

    logged = curves(run)
    assert logged["train/return"] == [
        (row["steps"], pytest.approx(row["return"])) for row in episodes
    ]
    assert logged.keys() >= {"eval/return", "train/length", "loss/critic", "loss/actor", "value/q"}
    assert logged.keys() >= {
        "value/discounted_return",
        "actions/saturated",
        "speed/steps_per_second",
    }
    (text,) = EventAccumulator(str(run)).Reload().Tensors("config")
    assert b"id: LunarLanderContinuous-v3" in text.tensor_proto.string_val[0]

    evaluating = start("evaluate.py", run, "--episodes=3", "--json")
    out, err = evaluating.communicate()
    assert (evaluating.returncode, err) == (0, "")
    assert len(json.loads(out)["returns"]) == 3


def test_a_terminal_gets_a_bar(command, small_config, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w", encoding="utf-8") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        command("train", small_config, "stop.max_episodes=2", "stop.threshold=5")
        output.flush()
        shown = os.read(screen, 100_000).decode()
    assert "━" in shown
    assert "/ 5 | " in shown


def test_a_solved_run_says_so(command, small_config):
    code, out, _ = command("train", small_config, "stop.threshold=-2", "stop.max_episodes=100")
    (run,) = Path("runs").iterdir()
    last = rows(run / "evaluations.csv")[-1]
    assert (code, last["solved"], last["episodes"] >= 194) == (0, 1, True)
    assert f"a mean return of {last['mean']:,.5g} over {last['episodes']:.0f} new episodes" in out


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_one_seed_gives_one_run_and_its_config_repeats_it(command, small_config, backend):
    settings = f"backend={backend}", "stop.max_episodes=6", FEW_UPDATES
    command("train", small_config, *settings, "seed=3", "run_dir=first")
    command("train", "--config=first/config.yaml", "run_dir=again")
    command("train", "--config=first/config.yaml", "seed=4", BRIEF, "run_dir=other")
    assert_same_run("first", "again")
    assert rows("first/episodes.csv")[:3] != rows("other/episodes.csv")


def test_evaluation_never_changes_training(command, small_config):
    command("train", small_config, "evaluation.every_steps=1", "run_dir=often")
    command("train", small_config, "evaluation.every_steps=1e6", "run_dir=seldom")
    assert (len(rows("often/evaluations.csv")), len(rows("seldom/evaluations.csv"))) == (10, 2)
    assert rows("often/episodes.csv") == rows("seldom/episodes.csv")


@pytest.mark.parametrize(
    ("budget", "episodes"), [("max_steps=50", 3), ("max_episodes=2", 2), ("max_minutes=1e-9", 1)]
)
def test_each_budget_stops_the_run(train_small, budget, episodes):
    summary = train_small(f"stop.{budget}").summary
    assert (summary["stop_reason"], summary["episodes"]) == (budget.partition("=")[0], episodes)


def test_a_run_is_never_overwritten(command, small_config, trained):
    trained()
    before = files("run")
    code, _, err = command("train", small_config, "run_dir=run", "seed=1")
    assert code == 2
    assert "already holds a run" in err
    assert files("run") == before


def test_help_and_config_errors_import_no_torch():
    program = (
        "import sys; from ddpg_lightning.cli.main import main;"
        "print(main(['--help']), main(['train', 'sed=1']), 'torch' in sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert out.endswith("0 2 False\n")


def test_the_progress_line_gives_the_time_left(command, small_config, monkeypatch):
    monkeypatch.setattr("ddpg_lightning.callbacks.progress.LINE_SECONDS", 0)
    *earlier, last = (
        line for line in command("train", small_config, *IDLE).out.splitlines() if "|" in line
    )
    assert all(re.search(r"steps/s \| about \d+ (s|min) left$", line) for line in earlier)
    assert earlier
    assert last.endswith("steps/s")
