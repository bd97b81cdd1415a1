"""How much more memory may be taken, under the machine's, a container's and a process's limits."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: its limit's file, and the line of memory.stat that cannot be reclaimed.
GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def shared_memory_left() -> int:
    """For this process and those that it starts, together."""
    return max(0, min([psutil.virtual_memory().available, *left_in_control_groups()]))


def memory_left() -> int:
    """For this process alone."""
    left, process = [shared_memory_left()], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        used = process.memory_info()
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
    return max(0, min(left))


def left_in_control_groups() -> Iterator[int]:
    """Containers and batch systems set these, of version 1 or 2, on a group or one above it."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in GROUP_FILES:
            limit_file, used = GROUP_FILES[controller]
            own = Path(path.lstrip("/"))
            for group in (GROUPS / controller / each for each in [own, *own.parents]):
                with contextlib.suppress(OSError, ValueError, KeyError):  # no limit is set there
                    stat = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    yield int((group / limit_file).read_text()) - int(stat[used])
