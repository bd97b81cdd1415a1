"""Tasks that are learned from pixels alone, by `robust` and by Stable-Baselines3's SAC."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from experiments.rows import Row, append_row, read_rows
from experiments.tasks import RESULTS, ROOT
from gymnasium.wrappers import AddRenderObservation, FrameStackObservation, TransformObservation
from PIL import Image
from pytorch_lightning.callbacks import LambdaCallback

from ddpg_lightning import load_policy, resume, train
from ddpg_lightning.storage.run_folder import RunFolder
from examples.racer import REPEAT, DrawOnlyDecisions, StopWhenLost

FILE, RUNS = RESULTS / "images.csv", ROOT / "studies/images"
SCORING_SEEDS = range(1000, 1030)
PEER_SIDE = 64


class Task(NamedTuple):
    config: Path
    make: Callable[[], gymnasium.Env]  # as it is scored
    seeds: range
    repeat: int = 1  # the config's `policy.action_repeat`, which the peer gets too
    for_training: Callable[[gymnasium.Env], gymnasium.Env] = gymnasium.Wrapper


TASKS = {
    "Pendulum": Task(
        ROOT / "configs/pendulum_pixels.yaml",
        lambda: AddRenderObservation(gymnasium.make("Pendulum-v1", render_mode="rgb_array")),
        range(3),
    ),
    "CarRacing": Task(
        ROOT / "examples/racer.yaml",
        lambda: DrawOnlyDecisions(gymnasium.make("CarRacing-v3")),
        range(1),
        REPEAT,
        StopWhenLost,
    ),
}


class HoldAction(gymnasium.Wrapper):
    """Plays each action for so many steps, and adds up their rewards."""

    def __init__(self, env: gymnasium.Env, steps: int) -> None:
        super().__init__(env)
        self.steps = steps

    def step(self, action: Any) -> tuple:
        total = 0.0
        for _ in range(self.steps):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def scored(env: gymnasium.Env, model: Any) -> Row:
    """The returns of whole episodes, in a plain loop."""
    returns = []
    for seed in SCORING_SEEDS:
        (observation, _), state, is_over = env.reset(seed=seed), None, False
        returns.append(0.0)
        while not is_over:
            action, state = model.predict(observation, state, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[-1], is_over = returns[-1] + float(reward), terminated or truncated
    figures = {"mean": np.mean(returns), "lowest": min(returns), "highest": max(returns)}
    return {name: round(float(x), 1) for name, x in figures.items()} | {"episodes": len(returns)}


def ours(task: Task, seed: int, run: Path) -> Row:
    """Trains, or carries on a run that is there, and adds up the CPU time of all its parts."""
    clock, began, folder = run.with_suffix(".seconds"), time.process_time(), RunFolder(run)
    if not (carries_on := folder.checkpoint.exists() and clock.exists()):
        shutil.rmtree(run, ignore_errors=True)
    before = float(clock.read_text()) if carries_on else 0.0

    def note_time(*_: Any) -> None:
        clock.write_text(str(before + time.process_time() - began))

    callbacks = [LambdaCallback(on_train_epoch_end=note_time)]  # a killed run loses no time
    own = {"seed": seed, "run_dir": str(run), "threads": 1}
    result = (
        resume(run, callbacks=callbacks)
        if carries_on
        else train(task.config, own, callbacks=callbacks)
    )
    note_time()
    spent = {"steps": result.summary["steps"], "cpu_seconds": round(float(clock.read_text()))}
    return spent | scored(task.make(), load_policy(run))


def peer(task: Task, seed: int, seconds: float) -> Row:
    """Trains SAC with its defaults, on two stacked frames of 64×64, for so much CPU time."""
    from stable_baselines3 import SAC

    def resized(pixels: np.ndarray) -> np.ndarray:
        small = Image.fromarray(pixels).resize((PEER_SIDE, PEER_SIDE), Image.Resampling.BOX)
        return np.moveaxis(np.array(small), 2, 0)

    def as_seen(env: gymnasium.Env) -> gymnasium.Env:
        one, two = (
            gymnasium.spaces.Box(0, 255, (n, PEER_SIDE, PEER_SIDE), np.uint8) for n in (3, 6)
        )
        env = TransformObservation(HoldAction(env, task.repeat), resized, one)
        return TransformObservation(FrameStackObservation(env, 2), np.concatenate, two)

    torch.set_num_threads(1)
    began, env = time.process_time(), as_seen(task.for_training(task.make()))
    # Its default buffer would take 49 GB.
    model = SAC("CnnPolicy", env, buffer_size=50_000, seed=seed, device="cpu")
    model.learn(10**9, lambda *_: time.process_time() - began < seconds)
    steps, used = task.repeat * model.num_timesteps, round(time.process_time() - began)
    return {"steps": steps, "cpu_seconds": used} | scored(as_seen(task.make()), model)


def seconds_by_seed(name: str, agent: str) -> dict[int, float]:
    rows = read_rows(FILE) if FILE.exists() else []
    own = (row for row in rows if (row["task"], row["agent"]) == (name, agent))
    return {int(row["seed"]): float(row["cpu_seconds"]) for row in own}


def complete(name: str, with_peer: bool) -> None:
    """Adds the task's missing rows. The peer gets as much CPU time as our longest run had."""
    task = TASKS[name]
    RUNS.mkdir(parents=True, exist_ok=True)
    for seed in sorted(task.seeds - seconds_by_seed(name, "robust").keys()):
        figures = ours(task, seed, RUNS / f"{name}-{seed}")
        append_row(FILE, {"task": name, "agent": "robust", "seed": seed} | figures)
    if with_peer and not seconds_by_seed(name, "sb3"):
        figures = peer(task, 0, max(seconds_by_seed(name, "robust").values()))
        append_row(FILE, {"task": name, "agent": "sb3", "seed": 0} | figures)
