"""Time to solve, for `robust` and for Stable-Baselines3's TD3, on one machine."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from learning_parts.experiments import Trial, append_row, complete, trials_left
from learning_parts.tasks import RESULTS, ROOT, TASKS
from speed_parts.peers_environment import peers_python

PEER_RESULTS = RESULTS / "sb3.csv"
SEEDS = range(3)
THRESHOLDS = {"LunarLanderContinuous-v3": 200, "Pendulum-v1": -200}
TARGET_RATIOS = {"Pendulum-v1": 10, "LunarLanderContinuous-v3": 20}


def trials(variant: str) -> list[Trial]:
    return [Trial(variant, TASKS[env].path, [], seed) for env in THRESHOLDS for seed in SEEDS]


def run_peer(python: Path, trial: Trial) -> None:
    (env,) = (env for env in THRESHOLDS if TASKS[env].path == trial.config)
    script = Path(__file__).with_name("sb3_td3.py")
    command = [python, script, env, str(THRESHOLDS[env]), str(trial.seed)]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "src"), "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output(command, env=variables, text=True)
    append_row(PEER_RESULTS, trial.names() | json.loads(output.splitlines()[-1]))


def complete_peer() -> None:
    """Both sides run with a run on each core."""
    complete(PEER_RESULTS, trials("robust"))
    if left := trials_left(PEER_RESULTS, trials("sb3")):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run_peer, [peers_python()] * len(left), left))
