import argparse
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from ddpg_lightning import cgroups, child_process
from ddpg_lightning.cli.study_arguments import start_workers
from ddpg_lightning.studies.variants import plan_variants
from ddpg_lightning.studies.workers.jobs import RunJob
from ddpg_lightning.studies.workers.resources import default_worker_count

VERSION_1, VERSION_2 = "3:cpu,cpuacct:/job/step\n", "0::/job/step\n"
REVERSED = "3:cpuacct,cpu:/job/step\n"  # as RHEL 7 lists what it mounts as cpu,cpuacct
PERIOD = {"cpu,cpuacct/job/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "threads", "workers"),
    [
        (VERSION_2, {"job/step/cpu.max": "max 100000\n"}, 1, 32),
        (VERSION_2, {"job/step/cpu.max": "800000 100000", "job/cpu.max": "450000 100000"}, 1, 4),
        (VERSION_2, {"cpu.max": "800000 100000"}, 4, 2),
        (VERSION_2, {"cpu.max": "50000 100000"}, 1, 1),
        (VERSION_1, {"cpu,cpuacct/job/cpu.cfs_quota_us": "300000\n", **PERIOD}, 1, 3),
        (REVERSED, {"cpu,cpuacct/job/cpu.cfs_quota_us": "150000\n", **PERIOD}, 1, 1),
        (VERSION_1, {"cpu,cpuacct/job/cpu.cfs_quota_us": "-1\n", **PERIOD}, 1, 32),
        (VERSION_2, {"job/memory.max": "4000000000", "job/memory.stat": "anon 900000000"}, 1, 5),
    ],
)
def test_the_default_keeps_to_a_container_s_limits(
    tmp_path, monkeypatch, groups, files, threads, workers
):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cgroups, "GROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    assert default_worker_count(threads) == workers


@pytest.mark.parametrize(
    ("accelerator", "visible", "given"),
    [
        ("cuda", None, ["0", "1", "0"]),
        ("auto", "5, GPU-a1,-1", ["5", "GPU-a1", "5"]),
        ("cpu", "5,6", ["5,6"] * 3),
    ],
)
def test_workers_share_out_the_gpus(tmp_path, monkeypatch, accelerator, visible, given):
    """There are two stand-in GPUs, and a stand-in worker fails with the one that it can see."""
    python = tmp_path / "python"
    answer = """'{"failure": "%s"}\\n' "$CUDA_VISIBLE_DEVICES\""""
    python.write_text(f"#!/bin/sh\nread job\nprintf {answer}\nread job\n")
    python.chmod(0o755)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr(child_process, "sys", SimpleNamespace(executable=python))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    variants = plan_variants([], [{}], ["env.id=any", f"accelerator={accelerator}"])
    workers = start_workers(argparse.Namespace(ray=None, workers=3), variants)
    jobs, seen = [RunJob("", "", {}, Path()) for _ in given], {}
    for job in jobs:
        workers.submit(job)
    while len(seen) < len(jobs):
        seen |= {outcome.job: outcome.failure for outcome in workers.poll(1)}
    workers.close()
    assert [seen[job] for job in jobs] == given
