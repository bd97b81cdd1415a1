"""Time to solve, for Stable-Baselines3's TD3."""

import json
import os
import subprocess
from pathlib import Path

from learning_parts.experiments import append_row
from learning_parts.runs import read_rows
from learning_parts.tasks import RESULTS, ROOT
from speed_parts.peers_environment import peers_python

PEER_RESULTS = RESULTS / "sb3.csv"
SEEDS = range(3)
THRESHOLDS = {"Pendulum-v1": -200, "LunarLanderContinuous-v3": 200}
TARGET_RATIOS = {"Pendulum-v1": 10, "LunarLanderContinuous-v3": 20}


def run_peer(env: str, seed: int) -> None:
    script = Path(__file__).with_name("sb3_td3.py")
    command = [peers_python(), script, env, str(THRESHOLDS[env]), str(seed)]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output(command, env=variables, text=True)
    append_row(PEER_RESULTS, json.loads(output.splitlines()[-1]))


def complete_peer() -> None:
    rows = read_rows(PEER_RESULTS) if PEER_RESULTS.exists() else []
    done = {(row["env"], int(row["seed"])) for row in rows}
    for env in THRESHOLDS:
        for seed in SEEDS:
            if (env, seed) not in done:
                run_peer(env, seed)
