"""Times a sweep on two workers against one, and a report over 1,000 runs.

Run it on a quiet machine with two cores or more: python benchmarks/studies.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PENDULUM = ("env.id=Pendulum-v1", "stop.threshold=null")
SWEEP_SEEDS, SWEEP_EPISODES = 6, 60
TASKS, VARIANTS, SEEDS, EVALUATIONS = 10, 10, 10, 200


def seconds_for(*arguments: str | Path) -> float:
    """The whole command, as a user waits for it."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "ddpg_lightning", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def time_sweep(study: Path, workers: int, seeds: int, episodes: int) -> float:
    flags = (f"--out={study}", f"--workers={workers}", f"--seeds=0-{seeds - 1}")
    return seconds_for("sweep", *flags, *PENDULUM, f"stop.max_episodes={episodes}")


def write_large_study(study: Path, model_run: Path) -> None:
    """A real run's config and summary, varied, with random walks for curves."""
    config = (model_run / "config.yaml").read_text()
    summary = json.loads((model_run / "summary.json").read_text())
    rng = np.random.default_rng(0)
    for task, variant, seed in np.ndindex(TASKS, VARIANTS, SEEDS):
        run = study / f"{task}/{variant}/{seed}"
        run.mkdir(parents=True)
        varied = config.replace("Pendulum-v1", f"Task{task}-v0").replace("seed: 0", f"seed: {seed}")
        varied = varied.replace("warmup_steps: ", f"warmup_steps: {variant + 1}")
        (run / "config.yaml").write_text(varied)
        means = rng.normal(variant, 20, EVALUATIONS).cumsum()
        rows = [f"{n},{n * 200},{n / 2},{mean},1,10,0\n" for n, mean in enumerate(means, start=1)]
        header = "episode,steps,seconds,mean,std,episodes,solved\n"
        (run / "evaluations.csv").write_text(header + "".join(rows))
        (run / "summary.json").write_text(json.dumps(summary | {"final_return": means[-1]}))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # Fills the compiler's cache, so that neither timed sweep pays for it.
        time_sweep(scratch / "first", workers=1, seeds=1, episodes=6)
        one, two = (time_sweep(scratch / str(n), n, SWEEP_SEEDS, SWEEP_EPISODES) for n in (1, 2))
        write_large_study(scratch / "large", next((scratch / "1").rglob("seed-0")))
        report = seconds_for("report", scratch / "large")
    sweep = f"`sweep`, {SWEEP_SEEDS} runs of `robust` on Pendulum, {SWEEP_EPISODES} episodes each"
    print("| command | time |\n| --- | --- |")
    print(f"| {sweep}, one worker | {one:.1f} s |")
    print(f"| the same, two workers | {two:.1f} s, {one / two:.2f}× as fast |")
    print(
        f"| `report`, {TASKS * VARIANTS * SEEDS:,} generated runs: {TASKS} tasks × {VARIANTS} "
        f"variants × {SEEDS} seeds, {EVALUATIONS} evaluations each | {report:.1f} s |"
    )


if __name__ == "__main__":
    main()
