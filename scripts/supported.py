"""Refuses, in one line, a Python or a platform for which our dependencies have no wheels.

Python 2 must be able to read this file, so it has no annotations and no f-strings.
"""

import platform
import sys
import sysconfig

OLDEST, NEWEST = (3, 11), (3, 14)
PYTHONS = "It needs CPython 3.11 to 3.14, 64-bit and with the GIL, as in: make PYTHON=python3.13"
PLATFORMS = (
    "PyTorch and Numba need Linux with glibc 2.28 or newer on x86-64 or Arm, macOS 14 or newer "
    "on Apple silicon (not under Rosetta), or Windows on x86-64."
)


def numbers(version):
    return tuple(int(part) for part in version.split(".")[:2])


def unsupported_python():
    if platform.python_implementation() != "CPython":
        return platform.python_implementation()
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        return "Python " + ".".join(map(str, sys.version_info[:2]))
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "a free-threaded Python"
    return "a 32-bit Python" if sys.maxsize < 2**32 else None


def unsupported_platform():
    system, machine = platform.system(), platform.machine()
    if system == "Linux" and machine in ("x86_64", "aarch64"):
        library, version = platform.libc_ver()
        if library != "glibc":
            return "Linux without glibc"
        return "glibc " + version if numbers(version) < (2, 28) else None
    if (system, machine) == ("Darwin", "arm64"):
        version = platform.mac_ver()[0]
        return "macOS " + version if numbers(version) < (14,) else None
    if (system, machine) == ("Windows", "AMD64"):
        return None
    return system.replace("Darwin", "macOS") + " on " + machine


def refusal():
    for find, needs in (unsupported_python, PYTHONS), (unsupported_platform, PLATFORMS):
        found = find()
        if found:
            return "ddpg-lightning does not run on " + found + ". " + needs
    return None


if __name__ == "__main__":
    sys.exit(refusal())
