"""A run fits itself into the memory that it may take."""

import re
import sys
from pathlib import Path

import pytest

from ddpg_lightning import InputError, assemble, cgroups
from ddpg_lightning.storage import memory
from ddpg_lightning.training import memory_plan
from tests.helpers import rows, small_parts

WIDE = ["env.id=tests.untidy:Wide", "network.hidden=[4]", "replay.batch_size=8"]

# Trains, and resumes, with room for the replay once and not twice.
UNDER_A_LIMIT = """
import psutil, resource, sys
from ddpg_lightning import resume, train

settings = [*sys.argv[1:], "backend=torch", "warmup_steps=1e6", "warmup_episodes=null"]
settings.append("evaluation.every_steps=1e6")
train([*settings, "stop.max_episodes=1"], progress=False)  # loads all the libraries
limit = psutil.Process().memory_info().vms + 700_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
train([*settings, "stop.max_steps=9000", "run_dir=run"], progress=False)
resume("run", ["stop.max_steps=9020"], progress=False)
"""


@pytest.fixture
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(memory_plan, "memory_left", lambda: 10**9)


def test_the_replay_is_sized_by_what_the_run_can_store(one_gigabyte, caplog):
    assert assemble([*WIDE, "stop.max_steps=700"]).dataset.store.replay.capacity == 1_000_000
    assert not caplog.text


def test_a_default_that_does_not_fit_shrinks(one_gigabyte, caplog):
    capacity = assemble(WIDE).dataset.store.replay.capacity
    assert 0.1e9 < capacity * 40_000 < 0.75e9
    assert f"The replay keeps the latest {capacity:,}." in caplog.text


def test_a_capacity_that_was_asked_for_is_refused_with_one_that_fits(one_gigabyte):
    with pytest.raises(InputError) as refusal:
        assemble([*WIDE, "replay.capacity=50000"])
    (remedy,) = re.findall(r"replay.capacity=\d+", str(refusal.value))
    assert f"replay.capacity={assemble([*WIDE, remedy]).dataset.store.replay.capacity}" == remedy


@pytest.mark.parametrize(
    ("line", "limit", "stat"),
    [
        ("0::/job/step", "job/memory.max", "anon"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_containers_limit_counts(here, monkeypatch, line, limit, stat):
    Path("own").write_text(line)
    Path(limit).parent.mkdir(parents=True)
    Path(limit).write_text("5000\n")
    Path(limit).with_name("memory.stat").write_text(f"file 3000\n{stat} 1000\n")
    monkeypatch.setattr(cgroups, "OWN_GROUPS", Path("own"))
    monkeypatch.setattr(cgroups, "GROUPS", here)
    assert memory.memory_left() == 4000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_run_that_trained_under_a_limit_resumes_under_it(start, here):
    Path("limited.py").write_text(UNDER_A_LIMIT)
    process = start(here / "limited.py", *WIDE)
    err = process.communicate()[1]
    assert process.returncode == 0, err
    assert rows("run/episodes.csv")[-1]["steps"] == 9020
    Path("run/last.ckpt").unlink()  # pytest keeps its folders


def test_a_long_episode_of_wide_observations_is_not_held_outside_the_replay():
    parts = small_parts(*WIDE, "warmup_steps=1e6")
    parts.dataset.collector.pool.held["training"].plant.length = 1000
    list(parts.dataset)
    assert sum(each is not None for each in parts.dataset.episode.inputs) == 256
    assert len(parts.dataset.store.replay) == parts.dataset.scaling.count == 1000
