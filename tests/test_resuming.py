import random
import signal
import time
from pathlib import Path

import pytest
import torch

from ddpg_lightning import Evaluation, resume
from ddpg_lightning.config.loading import PRESETS
from ddpg_lightning.errors import Interrupted
from ddpg_lightning.storage.checkpoint import read_checkpoint
from tests.helpers import (
    BRIEF,
    FEW_UPDATES,
    IDLE,
    ROOT,
    assert_carried_on,
    assert_same_run,
    files,
    rows,
    wait_for_episodes,
    wait_until,
)

# Box2D, with every stateful part on, and buffers small enough to wrap round.
LANDER = [
    "env.id=LunarLanderContinuous-v3",
    "env.max_episode_steps=120",
    "stop.max_episodes=24",
    "updates.per_step=0.25",
    "replay.capacity=1000",
    "replay.dual={enabled: true, threshold: 0.1}",
    "ema.share=0.5",
    "loss.name=consensus",
]


def test_signals_and_kills_change_nothing(command, start, small_config):
    settings, graceful = [small_config, *LANDER, "checkpoint.every_seconds=0"], signal.SIGINT
    command("train", *settings, "run_dir=whole")
    rng, arguments = random.Random(0), [*settings, "run_dir=broken"]
    for episodes, number in [(3, signal.SIGKILL), (9, graceful)]:
        process = start("train.py", *arguments)
        wait_for_episodes("broken", episodes, process)
        time.sleep(rng.uniform(0, 0.05))
        process.send_signal(number)
        _, err = process.communicate()
        saved = read_checkpoint(Path("broken/last.ckpt"))["experience"]["collector"]["episodes"]
        if number == graceful:
            assert process.returncode == 128 + number
            assert saved == len(rows("broken/episodes.csv"))
            assert "replayed" not in err
            assert "--resume broken" in err
        else:
            assert process.returncode == -signal.SIGKILL
        arguments = ["--resume=broken"]
    assert command("train", *arguments).code == 0
    assert_same_run("whole", "broken")


def test_resuming_rewinds_the_logs_to_the_checkpoint(command, trained):
    trained(name="whole")
    trained(BRIEF, name="broken")
    earlier = Path("broken/last.ckpt").read_bytes()
    command("train", "--resume=broken", "stop.max_episodes=8")
    # As a kill leaves it: the logs have run ahead of the checkpoint.
    Path("broken/last.ckpt").write_bytes(earlier)
    Path("broken/summary.json").unlink()
    command("train", "--resume=broken", "stop.max_episodes=10")
    assert_carried_on("whole", "broken")


@pytest.mark.parametrize("second_signal", [True, False])
def test_a_step_that_hangs_is_given_up_and_nothing_else(
    command, start, small_config, second_signal
):
    settings = ["env.id=tests.toys:Faulty", "env.kwargs.fault=hang", "env.single_instance=true"]
    settings += ["checkpoint.every_seconds=0", "evaluation={episodes: 1, every_steps: 1000}"]
    settings += ["updates.per_episode=0"]
    script = Path("train_with_grace.py").resolve()
    script.write_text(
        "from ddpg_lightning.callbacks import signals\n"
        f"signals.GRACE_SECONDS = {60 if second_signal else 0.1}\n"
        + (ROOT / "train.py").read_text()
    )
    process = start(script, small_config, *settings, "backend=torch", "run_dir=run")
    wait_until(Path("hanging").exists, process)
    process.terminate()
    if second_signal:
        while "Saving and stopping" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
    err = process.stderr.read()
    assert process.wait() == 143
    assert "checkpoint is at episode 1, step 26." in err
    Path("mended").touch()
    assert command("train", "--resume=run", BRIEF).code == 0
    assert [row["steps"] for row in rows("run/episodes.csv")] == [20, 46, 66]


@pytest.mark.parametrize(
    "settings",
    [
        *([f"algorithm={preset}", "updates.every_steps=7"] for preset in PRESETS),
        ["algorithm=intel_ac", "soft_update.every=16"],  # so that ρ moves
        ["algorithm=delay_multi_ema", "loss.learn_weights=true"],
        ["env.id=BipedalWalker-v3", "env.max_episode_steps=20", "evaluation.episodes=1"],
        ["env.id=CartPole-v1", "noise.discrete=roulette"],
    ],
    ids=" ".join,
)
def test_a_larger_budget_carries_on_as_one_longer_run(command, small_config, settings):
    command("train", small_config, *settings, "stop.max_episodes=8", "run_dir=whole")
    command("train", small_config, *settings, "stop.max_episodes=2", "run_dir=broken")
    for episodes in 5, 8:
        assert command("train", "--resume=broken", f"stop.max_episodes={episodes}").code == 0
    assert_carried_on("whole", "broken")


@pytest.mark.parametrize(
    ("interval", "steps"), [(60, [20, 100, 120, 180, 200]), ("null", [20, 100, 120, 200])]
)
def test_a_resumed_run_evaluates_at_its_new_interval(command, small_config, interval, steps):
    slow = "evaluation.every_steps=1e6", "stop.max_episodes=5", *IDLE
    command("train", small_config, *slow, "run_dir=run")
    command("train", "--resume=run", f"evaluation.every_steps={interval}", "stop.max_episodes=10")
    assert [row["steps"] for row in rows("run/evaluations.csv")] == steps


@pytest.mark.parametrize(("first", "second"), [("fused", "torch"), ("torch", "fused")])
def test_a_checkpoint_resumes_on_the_other_back_end(command, small_config, first, second):
    # They draw their noise from different generators.
    noiseless = "target.smoothing=0", "noise.entropy=null"
    settings = small_config, f"backend={first}", *noiseless, FEW_UPDATES
    command("train", *settings, "stop.max_episodes=6", "run_dir=whole")
    command("train", *settings, "stop.max_episodes=5", "run_dir=mixed")
    command("train", "--resume=mixed", f"backend={second}", "stop.max_episodes=6")
    whole, mixed = (torch.load(f"{run}/last.ckpt") for run in ["whole", "mixed"])
    torch.testing.assert_close(whole["state_dict"], mixed["state_dict"], rtol=1e-3, atol=1e-4)
    assert f'"backend": "{second}"' in Path("mixed/summary.json").read_text()


def test_resuming_a_finished_run_changes_nothing(command, trained):
    trained()
    before = files("run")
    assert "ran out after 10 episodes" in command("train", "--resume=run").out
    code, _, err = command("train", "--resume=run", "gamma=0.5")
    assert code == 2
    assert "cannot change gamma" in err
    assert files("run") == before


def test_resuming_never_restarts_a_run_that_lost_its_checkpoint(command, trained):
    trained()
    Path("run/last.ckpt").unlink()
    before = files("run")
    code, _, err = command("train", "--resume=run", "stop.max_episodes=20")
    assert (code, "last.ckpt is missing" in err) == (2, True)
    assert files("run") == before


def test_resuming_leaves_a_folder_with_a_written_config_alone(command, small_config):
    Path("project").mkdir()
    Path("small.yaml").rename("project/config.yaml")
    before = files("project")
    assert command("train", "--resume=project").code == 2
    assert files("project") == before


def test_a_budget_below_what_is_spent_is_refused(command, trained):
    trained()
    code, _, err = command("train", "--resume=run", "stop.max_episodes=5")
    assert (code, "it has had 10 episodes already" in err) == (2, True)


def test_a_folder_named_like_a_url_resumes(command, small_config):
    command("train", small_config, *IDLE, "run_dir=http-run")
    assert command("train", "--resume=http-run", "stop.max_episodes=11").code == 0
    assert len(rows("http-run/episodes.csv")) == 11


@pytest.mark.parametrize(
    ("cut_after", "episodes"),
    [("last_at_step", 3), ("episodes", 1)],
    ids=["the second", "a confirmation"],
)
def test_an_evaluation_that_a_signal_cut_off_is_played_on_resuming(
    train_small, monkeypatch, cut_after, episodes
):
    settings = "evaluation.every_steps=60", "stop.threshold=0"
    train_small(*settings, "run_dir=whole")
    usual = Evaluation.heed_signals

    def signalled(evaluation, *arguments):
        if getattr(evaluation.history, cut_after) and not evaluation.signals.received:
            signal.raise_signal(signal.SIGINT)
        usual(evaluation, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Evaluation, "heed_signals", signalled)
        with pytest.raises(Interrupted):
            train_small(*settings, "run_dir=broken")
    assert len(rows("broken/episodes.csv")) == episodes
    resume("broken", progress=False)
    assert_same_run("whole", "broken")
