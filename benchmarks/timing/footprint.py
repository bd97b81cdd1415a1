"""The sections on a large replay, on memory, and on starting up."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import NamedTuple

from publishing.markdown import figure, table
from timing.effort import Effort, interleaved
from timing.work import IN_BLOCKS, SMALL, td3
from timing.worker import BENCHMARKS, Worker, pin, scratch_folder

FEW, MANY = 100_000, 1_000_000
CHECKPOINT_PERIOD = 60
LANDER = "--config", BENCHMARKS.parent / "configs" / "lunar.yaml"
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def storing(count: int) -> list[str]:
    return ["replay.name=timing.stored_replay:Prefilled", f"replay.args={{stored: {count}}}"]


def replay(effort: Effort) -> Iterator[str]:
    sizes = [FEW, 3 * FEW, MANY]
    with Worker("ours") as ours:
        # First, while the process has no freed memory to reuse.
        memory = ours("memory_as_it_fills", sizes=sizes)
        work = {count: td3(SMALL, *IN_BLOCKS, *storing(count)) for count in (FEW, MANY)}
        measures = {
            count: partial(ours, "steps_per_second", overrides=overrides, seconds=effort.seconds)
            for count, overrides in work.items()
        }
        few, many = map(median, interleaved(measures, effort.rounds).values())
        save = median(ours("checkpoint_seconds", overrides=work[MANY], episodes=effort.rounds + 1))
    yield "### A large replay"
    yield table(
        ["with the lander's transitions", "measured"],
        [
            *(
                [f"resident memory for each step, at {size:,} stored", figure(each, " bytes")]
                for size, each in zip(sizes, memory, strict=True)
            ),
            [f"time per step at {FEW:,} stored ({SMALL}, in blocks)", f"{1e6 / few:,.0f} µs"],
            [f"time per step at {MANY:,} stored", f"{1e6 / many:,.0f} µs, or {few / many:.2f}×"],
            [f"one checkpoint at {MANY:,} stored", f"{save:.2f} s"],
            [
                f"its share of a run that saves every {CHECKPOINT_PERIOD} s",
                figure(100 * save / (CHECKPOINT_PERIOD + save), "%"),
            ],
        ],
    )


class Finished(NamedTuple):
    seconds: float
    first_episode_seconds: float | None
    peak_megabytes: float


def run_train(*arguments: object, exit_code: int = 0, cold: bool = False) -> Finished:
    """`train.py` in a new process on one core, as a user waits for it."""
    with scratch_folder() as folder:
        command = [sys.executable, BENCHMARKS.parent / "train.py", *arguments]
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")} if cold else {}
        began, first_episode, output = time.perf_counter(), None, []
        with subprocess.Popen(
            [*map(str, command), f"run_dir={folder / 'run'}"],
            cwd=BENCHMARKS,
            env=os.environ | cache,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=pin(1),
        ) as process:
            for line in process.stdout:
                output.append(line)
                if line.startswith("episode") and first_episode is None:
                    first_episode = time.perf_counter() - began
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if os.waitstatus_to_exitcode(status) != exit_code:
        raise SystemExit(f"train.py did not exit with {exit_code}:\n{''.join(output)}")
    return Finished(seconds, first_episode, usage.ru_maxrss * MAXRSS_BYTES / 1e6)


def lander(effort: Effort) -> Iterator[str]:
    # This also fills the compile cache for the warm starts.
    whole = run_train(*LANDER, f"stop.max_minutes={effort.lander_minutes}")
    brief = *LANDER, "stop.max_steps=1500"
    full, cold = run_train(*brief, *storing(MANY)), run_train(*brief, cold=True)
    measures = {
        "help": lambda: run_train("--help").seconds,
        "error": lambda: run_train(*LANDER, "gamma=2", exit_code=2).seconds,
        "start": lambda: run_train(*LANDER, "stop.max_episodes=1").first_episode_seconds,
    }
    usage, error, start = map(median, interleaved(measures, effort.rounds).values())
    yield "### Memory and starting up"
    yield table(
        ["`train.py --config configs/lunar.yaml`", "measured"],
        [
            [
                f"peak resident memory, in a run of {whole.seconds:.0f} s",
                figure(whole.peak_megabytes, " MB"),
            ],
            [f"the same, with {MANY:,} stored", figure(full.peak_megabytes, " MB")],
            ["the same, in a run that compiles", figure(cold.peak_megabytes, " MB")],
            ["`--help`", figure(usage, " s")],
            ["a config error", figure(error, " s")],
            ["a warm start, to the end of the first episode", figure(start, " s")],
            ["the same, in a run that compiles", figure(cold.first_episode_seconds, " s")],
        ],
    )
