"""Finds the control groups by which containers and batch systems limit this process."""

from collections.abc import Iterator
from pathlib import Path

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def control_groups(controller: str) -> Iterator[tuple[int, Path]]:
    """Yields the cgroup version and the folder of this process's groups, and of those above."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        if not controllers:
            yield from ((2, GROUPS / each) for each in [own, *own.parents])
        elif controller in controllers.split(","):
            # What is listed as cpuacct,cpu may be mounted as cpu,cpuacct.
            for mount in GROUPS.glob(f"*{controller}*"):
                yield from ((1, mount / each) for each in [own, *own.parents])
