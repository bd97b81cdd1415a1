"""How fast a shipped policy loads and answers."""

import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
from publishing.markdown import figure, table
from timing.effort import Effort

from ddpg_lightning import load_policy

FILE = Path(__file__).resolve().parents[2] / "policies/lunar.safetensors"
LOADING = (
    "import sys, time; start = time.perf_counter(); from ddpg_lightning import load_policy; "
    "load_policy(sys.argv[1]); print(time.perf_counter() - start)"
)
CALLS = 2000


def policy(effort: Effort) -> list[str]:
    loads = [
        float(subprocess.check_output([sys.executable, "-c", LOADING, FILE])) for _ in range(5)
    ]
    lander, observation = load_policy(FILE), np.full(8, 0.1, np.float32)
    calls = timeit.repeat(lambda: lander(observation), number=CALLS, repeat=15)
    rows = [
        ["importing and loading, in a new process", figure(statistics.median(loads), " s")],
        ["one observation", figure(statistics.median(calls) / CALLS * 1e6, " µs")],
    ]
    return ["### A loaded policy", table(["the lander's policy, 128×128", "median time"], rows)]
