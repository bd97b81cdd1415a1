"""Installs the lowest versions that pyproject.toml allows, and runs a short job on them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
MLFLOW_HAS_THE_RUN = """
from mlflow import MlflowClient
client = MlflowClient("sqlite:///mlflow.db")
(run,) = client.search_runs([client.get_experiment_by_name("ddpg-lightning").experiment_id])
assert run.data.params["env.id"] == "Pendulum-v1"
assert [each.step for each in client.get_metric_history(run.info.run_id, "train/return")] == [200]
"""
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
os.environ["WANDB_MODE"] = "offline"
os.environ.pop("MLFLOW_TRACKING_URI", None)

project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
oldest = re.findall(r">=([\d.]+)", project["requires-python"])[0]
if not sys.version.startswith(f"{oldest}."):
    sys.exit(
        f"The lowest versions have wheels for Python {oldest}. Delete {BIN.parent.name}, and: "
        f"make lowest-check PYTHON=python{oldest}"
    )

extras = {name: each for name, each in project["optional-dependencies"].items() if name != "dev"}
requirements = "\n".join(
    line for each in [project["dependencies"], *extras.values()] for line in each
)
bounds = re.findall(r"^([\w.-]+)>=([\d.]+)", requirements, re.MULTILINE)
pins = BIN.parent / "lowest.txt"
pins.write_text("".join(f"{name}=={version}\n" for name, version in bounds))
del extras["box2d"]  # the installer compiles it where it is needed
installer = "scripts/install.py", "--constraints", pins, "--extras", ",".join(extras)
if subprocess.run([sys.executable, *installer], cwd=ROOT).returncode:
    sys.exit("The lowest versions do not install together.")

with tempfile.TemporaryDirectory() as folder:

    def run(program: str, *arguments: str) -> str:
        print("$", program, *arguments, flush=True)
        return subprocess.check_output([BIN / program, *arguments], cwd=folder, text=True)

    def ours(line: str) -> str:
        return run("ddpg-lightning", *line.split())

    print(ours("train env.id=Pendulum-v1 stop.threshold=-200 run_dir=run"))
    assert json.loads(ours("evaluate run --json"))["mean"] > -250
    assert "scalars" in run("tensorboard", "--inspect", "--logdir", "run")
    ours("evaluate run --episodes=2 --baseline random --trace trace.png --video run.mp4")
    ours("export run run.onnx")
    ours("report run")
    ours("train env.id=LunarLander-v3 stop.max_episodes=2 run_dir=lander")
    ours("train --resume lander stop.max_episodes=3")
    ours("evaluate lander --episodes=1 --video lander.gif")
    ours(
        "tune --out=tuned --trials=1 --seeds=0 --fresh-seeds=1 env.id=Pendulum-v1 stop.max_steps=1"
    )
    ours("train env.id=Pendulum-v1 stop.max_episodes=1 logger=[mlflow,wandb]")
    run("python", "-c", MLFLOW_HAS_THE_RUN)
print("The lowest versions work.")
