"""When something goes wrong, the message says what, and what was saved stays."""

import resource
from pathlib import Path

import pytest
import torch

from ddpg_lightning.storage.checkpoint import read_checkpoint
from tests.helpers import IDLE, assert_carried_on, files, rows, wait_for_episodes

FAULTY = ["env.id=tests.toys:Faulty", "checkpoint.every_seconds=0", "run_dir=run"]
FAULTY += ["evaluation={episodes: 1, every_steps: 1000}"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "raised ZeroDivisionError('the valve is shut')"),
        ("nan", "observation['level'][1] is NaN"),
        ("inf", "observation['level'][1] is infinite"),
        ("nan reward", "reward is NaN"),
        ("two rewards", "reward is not one number but [1, 2]"),
    ],
)
def test_a_failing_environment_is_placed_and_the_run_resumes(command, small_config, fault, message):
    settings = f"env.kwargs.fault={fault}", *(() if fault == "raise" else IDLE)
    code, _, err = command("train", small_config, *FAULTY, *settings)
    assert code == 1
    assert f"{message}, at step 7 of training episode 5" in err
    assert "The last checkpoint is at episode 4" in err
    assert ('toys.py", line' in err) == (fault == "raise")
    Path("mended").touch()
    assert command("train", "--resume=run").code == 0
    assert [row["episode"] for row in rows("run/episodes.csv")] == list(range(1, 11))


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_a_loss_that_is_not_finite_ends_the_run(command, small_config, backend):
    settings = ["algorithm=td3", "critics.learning_rate=1e30", "checkpoint.every_seconds=0"]
    code, _, err = command("train", small_config, *settings, f"backend={backend}", "run_dir=run")
    assert code == 1
    assert "the critic loss is not finite" in err
    assert "of training episode 4" in err
    weights = torch.load("run/last.ckpt", weights_only=True)["state_dict"]
    assert all(tensor.isfinite().all() for tensor in weights.values())


def test_a_disk_that_fills_up_keeps_the_last_checkpoint(command, trained):
    trained("stop.max_episodes=20", name="whole")
    trained()
    before, usual = files("run")["last.ckpt"], resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, usual[1]))
    try:
        code, _, err = command("train", "--resume=run", "stop.max_episodes=20")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert code == 1
    assert "cannot write run/last.ckpt: File too large" in err
    assert files("run")["last.ckpt"] == before
    assert not list(Path("run").glob(".*.partial"))
    assert command("train", "--resume=run").code == 0
    assert_carried_on("whole", "run")


def test_a_folder_that_cannot_be_made(command, small_config):
    code, _, err = command("train", small_config, "run_dir=small.yaml/run")
    assert code == 2
    assert "cannot create small.yaml/run" in err


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("code ran"),)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-5000])


def flip_a_weight(path):
    content = path.read_bytes()
    weights = torch.load(path)["state_dict"]["critics.weights"].numpy().tobytes()
    path.write_bytes(content.replace(weights, b"\1\1" + weights[2:]))


def make_newer(path):
    checkpoint = torch.load(path)
    checkpoint["ddpg_lightning"]["version"] = 99
    torch.save(checkpoint, path)


def add_code(path):
    torch.save(torch.load(path) | {"extra": Intruder()}, path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_short, "is damaged"),
        (flip_a_weight, "is damaged"),
        (make_newer, "from a newer ddpg-lightning"),
        (add_code, "was not opened"),
        (Path.unlink, "last.ckpt"),
    ],
)
def test_a_bad_checkpoint_is_refused_and_left_alone(command, trained, spoil, message):
    trained()
    spoil(Path("run/last.ckpt"))
    before = files("run")
    for arguments in (
        ["train", "--resume=run", "stop.max_episodes=20"],
        ["evaluate", "run/last.ckpt"],
    ):
        code, _, err = command(*arguments)
        assert (code, len(err.splitlines())) == (2, 1)
        assert message in err
    assert files("run") == before
    assert not Path("code ran").exists()


def test_a_second_process_is_kept_out_of_a_run(command, start, small_config):
    process = start("train.py", small_config, "stop.max_episodes=1e6", "backend=torch", "run_dir=a")
    wait_for_episodes("a", 1, process)
    code, _, err = command("train", "--resume=a")
    assert code == 2
    assert "in use by another process" in err
    process.terminate()
    assert process.wait() == 143
    assert read_checkpoint(Path("a/last.ckpt"))["experience"]["collector"]["episodes"] >= 1
