import csv
import time
from pathlib import Path

import pytorch_lightning as pl
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from ddpg_lightning import assemble, load_config

ROOT = Path(__file__).resolve().parent.parent
SMALL = [
    "env.id=tests.toys:Reach",
    "network.hidden=[32, 32]",
    "replay.batch_size=64",
    "replay.capacity=20000",
    "warmup_steps=60",
    "stop.max_episodes=10",
]


def small_parts(*overrides):
    settings = dict(override.split("=", 1) for override in [*SMALL, *overrides])
    return assemble(load_config(None, [f"{key}={value}" for key, value in settings.items()]))


def fit(parts, *callbacks, ckpt_path=None, **settings):
    defaults = {"logger": False, "enable_checkpointing": False, "max_epochs": -1}
    trainer = pl.Trainer(
        accelerator="cpu",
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


def assert_same_run(first, second):
    first, second = Path(first), Path(second)
    for name in ["episodes.csv", "evaluations.csv"]:
        assert rows(first / name) == rows(second / name)
    assert files(first)["policy.safetensors"] == files(second)["policy.safetensors"]
    one, other = (torch.load(run / "last.ckpt", weights_only=True) for run in (first, second))
    torch.testing.assert_close(one["state_dict"], other["state_dict"], rtol=0, atol=0)
    timeless = {"speed/steps_per_second": None}
    assert curves(first) | timeless == curves(second) | timeless


def wait_until(condition, process):
    give_up = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < give_up, "the run is stuck"
        time.sleep(0.005)


def wait_for_episodes(run_dir, count, process):
    path = Path(run_dir, "episodes.csv")
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") > count, process)
