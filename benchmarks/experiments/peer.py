"""Time to solve, for `robust` and for Stable-Baselines3's TD3, on one machine."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from experiments.rows import append_row
from experiments.sweeping import Variant, complete, seeds_left
from experiments.tasks import RESULTS, ROOT, TASKS
from timing.peers_environment import peers_python

PEER_RESULTS = RESULTS / "sb3.csv"
SEEDS = range(3)
THRESHOLDS = {"LunarLanderContinuous-v3": 200, "Pendulum-v1": -200}


def variants(name: str) -> list[Variant]:
    return [Variant(name, TASKS[env].path, [], SEEDS) for env in THRESHOLDS]


def run_peer(python: Path, env: str, variant: Variant, seed: int) -> None:
    script = Path(__file__).with_name("sb3_td3.py")
    command = [python, script, env, str(THRESHOLDS[env]), str(seed)]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output(command, env=variables, text=True)
    append_row(PEER_RESULTS, variant.names() | json.loads(output.splitlines()[-1]))


def complete_peer() -> None:
    """Both sides run with a run on each core."""
    complete("sb3", variants("robust"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [
            pool.submit(run_peer, peers_python(), env, variant, seed)
            for env, variant in zip(THRESHOLDS, variants("sb3"), strict=True)
            for seed in seeds_left("sb3", variant)
        ]
        for run in runs:
            run.result()
