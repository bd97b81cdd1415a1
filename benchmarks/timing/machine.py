"""What the figures were measured on."""

import os
import platform
from importlib import metadata
from pathlib import Path

import psutil

PACKAGES = "torch", "pytorch-lightning", "numba", "gymnasium"
VECTOR_FLAGS = {"avx512f": "AVX-512", "avx2": "AVX2"}


def describe_machine() -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
    return (
        f"{describe_cpu()}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}.\nPython {platform.python_version()}, {versions}."
    )


def describe_cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = {name.strip(): text.strip() for name, _, text in (x.partition(":") for x in lines)}
    words = [facts.get("model name") or platform.processor() or platform.machine()]
    if "cpu MHz" in facts:
        words.append(f"at {float(facts['cpu MHz']) / 1000:.1f} GHz")
    flags = facts.get("flags", "").split()
    words += [f"with {name}" for flag, name in VECTOR_FLAGS.items() if flag in flags][:1]
    return " ".join(words)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
