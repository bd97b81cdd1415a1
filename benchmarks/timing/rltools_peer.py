"""TD3 in RLtools, which compiles each size on first use. This runs in the peers' environment."""

import functools
import os
import time

import gymnasium
import rltools
from timing.work import ENV, WARMUP_STEPS
from timing.worker import serve

STRIDE = 64


@functools.cache
def warmed_up(width: int, batch: int):
    blas = "openblas" if "RL_TOOLS_DISABLE_MKL" in os.environ else "mkl"
    blas += "_avx2" * ("RL_TOOLS_COMPILER" in os.environ)
    loop = rltools.TD3(
        lambda: gymnasium.make(ENV),
        interface_name=f"{blas}_{width}_{batch}",
        enable_evaluation=False,
        force_blas=True,  # or it would fall back on plain loops
        ACTOR_BATCH_SIZE=batch,
        CRITIC_BATCH_SIZE=batch,
        ACTOR_HIDDEN_DIM=width,
        CRITIC_HIDDEN_DIM=width,
        N_WARMUP_STEPS=WARMUP_STEPS,
        STEP_LIMIT=1_000_000,
    )
    state = loop.State(0)
    for _ in range(WARMUP_STEPS + STRIDE):
        state.step()
    return state


def steps_per_second(width: int, batch: int, seconds: float) -> float:
    state = warmed_up(width, batch)
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for _ in range(STRIDE):
            state.step()
        steps += STRIDE
    return steps / elapsed


if __name__ == "__main__":
    serve(steps_per_second)
