"""Counts the cores that this process may use."""

import contextlib
import os

from ddpg_lightning.cgroups import control_groups

# By cgroup version. Together, the files hold a quota and its period.
QUOTA_FILES = {2: ["cpu.max"], 1: ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores() -> int:
    """Returns the whole cores within the CPU affinity and any cgroup quota, and at least 1."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for version, group in control_groups("cpu"):
        with contextlib.suppress(OSError, ValueError):  # no quota is set there
            text = " ".join((group / name).read_text() for name in QUOTA_FILES[version])
            quota, period = map(int, text.split())
            if quota > 0:
                cores = min(cores, quota // period)
    return max(1, cores)
