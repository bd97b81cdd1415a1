"""What this machine, its container and this process's limits leave for local workers."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from ddpg_lightning.storage import memory

_BYTES_PER_WORKER = 600_000_000
# By version of control groups. Together, the files hold a quota and its period.
_QUOTA_FILES = {2: ["cpu.max"], 1: ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def default_worker_count(threads_per_run: int) -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    by_cores = int(min([cores or 1, *_cpu_quotas()])) // threads_per_run
    return max(1, min(by_cores, memory.shared_memory_left() // _BYTES_PER_WORKER))


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Slow, since it imports torch."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [str(gpu).strip() for gpu in (named.split(",")[:count] if named else range(count))]


def _cpu_quotas() -> Iterator[float]:
    """In cores, of this process's control groups and those above them."""
    for line in memory.OWN_GROUPS.read_text().splitlines() if memory.OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        own, files = Path(path.lstrip("/")), _QUOTA_FILES[1 if controller else 2]
        for group in (memory.GROUPS / controller / each for each in [own, *own.parents]):
            with contextlib.suppress(OSError, ValueError):  # no quota is set there
                quota, period = " ".join((group / name).read_text() for name in files).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)
