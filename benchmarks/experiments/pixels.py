"""Tasks that are learned from pixels alone, by `robust` and by Stable-Baselines3's SAC."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from experiments.rows import Row
from experiments.tasks import ROOT
from gymnasium.wrappers import AddRenderObservation, FrameStackObservation, TransformObservation
from PIL import Image

from ddpg_lightning import load_policy, resume, train
from examples.racer import DrawOnlyDecisions

PEER_SIDE = 64


class Task(NamedTuple):
    config: Path
    make: Callable[[], gymnasium.Env]  # as it is scored
    seeds: range
    scoring_seeds: range


TASKS = {
    "Pendulum": Task(
        ROOT / "configs/pendulum_pixels.yaml",
        lambda: AddRenderObservation(gymnasium.make("Pendulum-v1", render_mode="rgb_array")),
        range(3),
        range(1000, 1030),
    ),
    "CarRacing": Task(
        ROOT / "examples/racer.yaml",
        lambda: DrawOnlyDecisions(gymnasium.make("CarRacing-v3")),
        range(1),
        range(1000, 1030),
    ),
}


def scored(env: gymnasium.Env, model: Any, seeds: range) -> Row:
    """In a plain loop."""
    returns = []
    for seed in seeds:
        (observation, _), state, is_over = env.reset(seed=seed), None, False
        returns.append(0.0)
        while not is_over:
            action, state = model.predict(observation, state, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[-1], is_over = returns[-1] + float(reward), terminated or truncated
    figures = {"mean": np.mean(returns), "lowest": min(returns), "highest": max(returns)}
    return {name: round(float(x), 1) for name, x in figures.items()} | {"episodes": len(seeds)}


def ours(task: Task, seed: int, run: Path) -> Row:
    """It carries on a run that is there, and adds up the CPU time of all its parts."""
    clock, began = run.with_suffix(".seconds"), time.process_time()
    before = float(clock.read_text()) if clock.exists() and run.exists() else 0.0
    try:
        own = {"seed": seed, "run_dir": str(run)}
        result = resume(run) if run.exists() else train(task.config, own)
    finally:
        clock.write_text(str(seconds := before + time.process_time() - began))
    spent = {"steps": result.summary["steps"], "cpu_seconds": round(seconds)}
    return spent | scored(task.make(), load_policy(run), task.scoring_seeds)


def peer(task: Task, seed: int, seconds: float) -> Row:
    """SAC's defaults, on two stacked frames of 64×64, for so much CPU time."""
    from stable_baselines3 import SAC

    def resized(pixels: np.ndarray) -> np.ndarray:
        small = Image.fromarray(pixels).resize((PEER_SIDE, PEER_SIDE), Image.Resampling.BOX)
        return np.moveaxis(np.array(small), 2, 0)

    def make() -> gymnasium.Env:
        one, two = (
            gymnasium.spaces.Box(0, 255, (n, PEER_SIDE, PEER_SIDE), np.uint8) for n in (3, 6)
        )
        env = FrameStackObservation(TransformObservation(task.make(), resized, one), 2)
        return TransformObservation(env, np.concatenate, two)

    began = time.process_time()
    # Its default buffer would take 49 GB.
    model = SAC("CnnPolicy", make(), buffer_size=50_000, seed=seed, device="cpu")
    model.learn(10**9, lambda *_: time.process_time() - began < seconds)
    spent = {"steps": model.num_timesteps, "cpu_seconds": round(time.process_time() - began)}
    return spent | scored(make(), model, task.scoring_seeds)
