"""Installs this clone into the environment that runs this file. The Makefile calls it."""

import argparse
import contextlib
import http.client
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

CPU_INDEX = os.environ.get("TORCH_CPU_INDEX", "https://download.pytorch.org/whl/cpu").rstrip("/")
PATIENCE_SECONDS = 5


def pip(*arguments: str) -> bool:
    # A build looks for swig on the PATH, and this environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": path}).returncode == 0


def say(line: str) -> None:
    print(f"==> {line}", flush=True)


def installed_torch() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None


def cpu_index_answers() -> bool:
    """In a thread, since a socket's timeout covers neither DNS nor the sum of all addresses."""
    answered = threading.Event()

    def ask() -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            urllib.request.urlopen(f"{CPU_INDEX}/torch/").close()
            answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return answered.is_set()


def prefer_cpu_torch(version: str) -> None:
    """On Linux, PyPI's torch brings gigabytes of CUDA. A GPU build that is already here stays."""
    present = installed_torch()
    if present and (present == f"{version}+cpu" or not present.endswith("+cpu")):
        return
    say(f"Looking for PyTorch's CPU build at {CPU_INDEX}")
    # No dependencies, so that all else comes from the user's own index.
    arguments = "install", "--no-deps", "--index-url", CPU_INDEX, f"torch=={version}"
    if not (cpu_index_answers() and pip(*arguments)):
        say("It cannot be had there. pip takes its usual torch, which may bring 3 GB of CUDA.")


def build_box2d(constraints: str) -> bool:
    """Only Gymnasium's landers and walkers need it, so the install goes on without it."""
    if importlib.util.find_spec("Box2D"):
        return True
    say("Box2D has no wheel for this Python and processor. Compiling it takes about a minute.")
    install = "install", "--quiet", "-c", constraints
    # PyPI's swig is a Python program, which an isolated build cannot import.
    if pip(*install, "swig>=4,<5", "setuptools>=77") and pip(
        *install, "--no-build-isolation", "-e", ".[box2d]"
    ):
        return True
    say(
        "Box2D did not compile. Only LunarLander and BipedalWalker need it. For them, install a "
        "C++ compiler and Python's headers (Debian: apt install g++ python3-dev), and: make box2d"
    )
    return False


def install(extras: str, constraints: str, gpu: bool) -> None:
    (version,) = re.findall(r"^torch==([\d.]+)", Path(constraints).read_text(), re.MULTILINE)
    wanted = ["-e", f".[{extras}]" if extras else "."]
    if gpu:
        wanted.append(f"torch==={version}")  # == would be content with the build called +cpu
    elif sys.platform == "linux":
        prefer_cpu_torch(version)
    say(f"Installing into {os.path.relpath(sys.prefix)}. The first time, this takes a few minutes.")
    if not pip("install", "-c", constraints, *wanted):
        sys.exit("The install failed; pip says why above. Run make again to carry on.")
    build_box2d(constraints)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", default="", help="with commas between them")
    parser.add_argument("--constraints", default="constraints.txt")
    parser.add_argument("--gpu", action="store_true", help="take PyPI's torch, with CUDA on Linux")
    parser.add_argument("--only-box2d", action="store_true")
    args = parser.parse_args()
    if args.only_box2d:
        sys.exit(not build_box2d(args.constraints))
    install(args.extras, args.constraints, args.gpu)
