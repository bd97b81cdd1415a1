"""TD3 in Stable-Baselines3 and in SBX. Only the one that is asked for need be installed."""

import functools
import importlib
import os
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from timing.work import ENV, WARMUP_STEPS
from timing.worker import serve

LIBRARIES = {"SB3": "stable_baselines3", "SBX": "sbx"}
STRIDE = 64


@functools.cache
def warmed_up(library: str, width: int, batch: int, burst: int, device: str):
    model = importlib.import_module(LIBRARIES[library]).TD3(
        "MlpPolicy",
        ENV,
        learning_rate=1e-3,
        learning_starts=WARMUP_STEPS,
        batch_size=batch,
        tau=0.005,
        policy_delay=2,
        train_freq=burst,
        gradient_steps=burst,
        action_noise=NormalActionNoise(np.zeros(2), np.full(2, 0.1)),
        policy_kwargs={"net_arch": [width, width]},
        seed=0,
        device=device,
    )
    model.set_logger(Logger(folder=None, output_formats=[]))
    model.learn(WARMUP_STEPS + STRIDE, log_interval=None)
    # JAX compiles during the first updates, and again once its state's types have settled.
    for _ in range(2):
        advance(model)
    return model


def advance(model) -> None:
    model.learn(STRIDE, log_interval=None, reset_num_timesteps=False)


def steps_per_second(
    library: str, width: int, batch: int, burst: int, seconds: float, device: str = "cpu"
) -> float:
    model = warmed_up(library, width, batch, burst, device)
    steps_before, updates_before, start = model.num_timesteps, model._n_updates, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        advance(model)
    steps, updates = model.num_timesteps - steps_before, model._n_updates - updates_before
    if steps != updates:
        raise RuntimeError(f"{library} made {updates} updates in {steps} steps.")
    return steps / elapsed


def versions() -> dict[str, str]:
    return {
        name: metadata.version(name) for name in ("stable-baselines3", "sbx-rl", "jax", "rltools")
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(sys.prefix) / "jax-cache")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    serve(steps_per_second, versions)
