"""How much more memory may be taken, under the machine's, a container's and a process's limits."""

import contextlib
from collections.abc import Iterator

import psutil

from ddpg_lightning.cgroups import control_groups

# By cgroup version: its limit's file, and the line of memory.stat that cannot be reclaimed.
GROUP_FILES = {2: ("memory.max", "anon"), 1: ("memory.limit_in_bytes", "total_rss")}


def shared_memory_left() -> int:
    """Returns the bytes left for this process and its children together."""
    return max(0, min([psutil.virtual_memory().available, *left_in_control_groups()]))


def memory_left() -> int:
    """Returns the bytes left for this process alone."""
    left, process = [shared_memory_left()], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
    return max(0, min(left))


def left_in_control_groups() -> Iterator[int]:
    """Yields the bytes left under each cgroup limit, of version 1 or 2, above this process."""
    for version, group in control_groups("memory"):
        limit_file, used = GROUP_FILES[version]
        with contextlib.suppress(OSError, ValueError, KeyError):  # no limit is set there
            stat = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            yield int((group / limit_file).read_text()) - int(stat[used])
