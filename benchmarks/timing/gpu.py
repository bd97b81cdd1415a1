"""The section on a GPU. It needs PyTorch's GPU build, and Stable-Baselines3 beside it."""

from collections.abc import Iterator
from functools import partial

from publishing.markdown import median_and_range, table
from timing.effort import Effort, interleaved
from timing.throughput import BURSTS
from timing.work import LARGE, Size, robust, td3
from timing.worker import Worker

SIZES = LARGE, Size(1024, 1024)
OURS = {
    "ours, CUDA graphs": ["accelerator=gpu"],
    "ours, `backend=torch`": ["accelerator=gpu", "backend=torch"],
    "ours, one CPU core": [],
}


def on_gpu(effort: Effort) -> Iterator[str]:
    import torch  # here, since the other sections leave it to their workers

    yield "### On a GPU"
    if not torch.cuda.is_available():
        yield "Not measured: it needs a CUDA GPU."
        return
    walker, seconds = robust("BipedalWalker-v3"), 2 * effort.seconds
    runs = {f"strict `td3`, {size}": td3(size) for size in SIZES}
    runs["`robust` on the walker"] = [*walker, "env.max_episode_steps=200"]
    with Worker("ours") as ours, Worker("peers") as peers:
        measures = {
            (name, run): partial(
                ours, "steps_per_second", overrides=[*work, *more], seconds=seconds
            )
            for name, more in OURS.items()
            for run, work in runs.items()
        }
        sb3 = partial(peers, "steps_per_second", library="SB3", seconds=seconds, device="cuda")
        measures |= {
            (f"SB3, {name}", run): partial(sb3, burst=burst, **size._asdict())
            for name, burst in BURSTS.items()
            for run, size in zip(runs, SIZES, strict=False)
        }
        speeds = interleaved(measures, effort.rounds)
    cells = {key: median_and_range(each) for key, each in speeds.items()}
    names = dict.fromkeys(name for name, _ in speeds)
    yield f"Steps per second on one {torch.cuda.get_device_name()}, at one update for each step."
    yield table(
        ["", *runs], ([name, *(cells.get((name, run), "") for run in runs)] for name in names)
    )
