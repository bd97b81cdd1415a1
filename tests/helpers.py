import csv
import time
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from ddpg_lightning import assemble
from ddpg_lightning.experience.transitions import Transitions

ROOT = Path(__file__).resolve().parent.parent
NOT_OF_TRAINING = ("speed/", "eval", "baseline")
SMALL = [
    "env.id=tests.toys:Reach",
    "network.hidden=[32, 32]",
    "replay.batch_size=64",
    "replay.capacity=20000",
    "warmup_steps=60",
    "stop.max_episodes=10",
]
# Recording the update is most of a small run's cost, so a test that needs no learning makes none.
BRIEF = "stop.max_episodes=3"  # on Reach, it ends with the warm-up
IDLE = "warmup_steps=1e6", "warmup_episodes=null"
FEW_UPDATES = "updates.per_episode=0"  # one for each step, in place of four
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def small(*overrides):
    """Small networks on Reach. Later overrides replace earlier ones."""
    settings = dict(override.split("=", 1) for override in [*SMALL, *overrides])
    return [f"{key}={value}" for key, value in settings.items()]


def small_parts(*overrides):
    return assemble(small(*overrides))


def batch_of(**columns):
    """Transitions with these columns, and None in the others."""
    tensors = {name: torch.as_tensor(each).float() for name, each in columns.items()}
    return Transitions(**dict.fromkeys(Transitions._fields) | tensors)


def fit(parts, *callbacks, ckpt_path=None, **settings):
    defaults = {"logger": False, "enable_checkpointing": False, "max_epochs": -1}
    trainer = pl.Trainer(
        accelerator=parts.config.accelerator,
        callbacks=[*parts.callbacks, *callbacks],
        enable_progress_bar=False,
        enable_model_summary=False,
        **defaults | settings,
    )
    trainer.fit(parts.agent, parts.dataset, ckpt_path=ckpt_path)
    return trainer


def rows(path):
    """A run's CSV, without the clock's column."""
    with open(path, newline="") as file:
        return [
            {name: float(cell) for name, cell in row.items() if name != "seconds"}
            for row in csv.DictReader(file)
        ]


def curves(run_dir):
    """Every scalar in the event files, as {tag: [(step, value)]}, with nothing purged."""
    points = {}
    for path in sorted(Path(run_dir).glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points.setdefault(value.tag, []).append((event.step, value.simple_value))
    return points


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def assert_same_training(first, second):
    assert rows(f"{first}/episodes.csv") == rows(f"{second}/episodes.csv")
    one, other = (torch.load(f"{run}/last.ckpt", weights_only=True) for run in (first, second))
    torch.testing.assert_close(one["state_dict"], other["state_dict"], rtol=0, atol=0)
    one, other = (
        {tag: each for tag, each in curves(run).items() if not tag.startswith(NOT_OF_TRAINING)}
        for run in (first, second)
    )
    assert one == other


def assert_same_run(first, second):
    assert_same_training(first, second)
    assert rows(f"{first}/evaluations.csv") == rows(f"{second}/evaluations.csv")
    assert curves(first)["eval/return"] == curves(second)["eval/return"]
    assert files(first)["policy.safetensors"] == files(second)["policy.safetensors"]


def assert_carried_on(whole, parts):
    """A run that was given more budget also keeps the evaluation that closed each part."""
    assert_same_training(whole, parts)
    usual, more = (rows(f"{run}/evaluations.csv") for run in (whole, parts))
    steps = [row["steps"] for row in more]
    assert [row for row in usual[:-1] if row not in more] == []
    assert steps == sorted(set(steps)) == [step for step, _ in curves(parts)["eval/return"]]
    assert steps[-1] == usual[-1]["steps"]


def wait_until(condition, process):
    give_up = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < give_up, "the run is stuck"
        time.sleep(0.005)


def wait_for_episodes(run_dir, count, process):
    path = Path(run_dir, "episodes.csv")
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") > count, process)
