"""The sections on steps per second, and on where the time goes."""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

from publishing.markdown import figure, median_and_range, table
from timing.effort import Effort, interleaved
from timing.machine import describe_cpu, usable_cores
from timing.peers_environment import peers_python
from timing.work import ENV, IN_BLOCKS, MEDIUM, SIZES, robust, td3
from timing.worker import BENCHMARKS, Worker

OURS = {"in blocks": IN_BLOCKS, "strict": [], "torch, in blocks": [*IN_BLOCKS, "backend=torch"]}
BURSTS = {"every step": 1, "bursts of 64": 64}
PEERS = "RLtools", "SB3", "SBX"
OURS_ON_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
RLTOOLS_ON_AVX2 = {
    "RL_TOOLS_DISABLE_MKL": "1",
    "RL_TOOLS_COMPILER": str(BENCHMARKS / "timing/avx2-c++"),
    "OPENBLAS_CORETYPE": "Haswell",
}


def against_peers(effort: Effort) -> Iterator[str]:
    with (
        Worker("ours") as ours,
        Worker("peers", peers_python()) as peers,
        Worker("rltools_peer", peers_python(), RL_TOOLS_DISABLE_MKL="1") as openblas,
        Worker("rltools_peer", peers_python()) as mkl,
    ):
        measures = {}
        for size in SIZES:
            for name, more in OURS.items():
                work = {"overrides": td3(size, *more), "seconds": effort.seconds}
                measures[f"ours, {name}", size] = partial(ours, "steps_per_second", **work)
            for name, worker in ("OpenBLAS", openblas), ("MKL", mkl):
                measures[f"RLtools, {name}", size] = partial(
                    worker, "steps_per_second", seconds=effort.seconds, **size._asdict()
                )
            for library in PEERS[1:]:
                for name, burst in BURSTS.items():
                    work = {"library": library, "burst": burst, "seconds": effort.seconds}
                    measures[f"{library}, {name}", size] = partial(
                        peers, "steps_per_second", **work, **size._asdict()
                    )
        speeds = interleaved(measures, effort.rounds)
        versions = ", ".join(" ".join(pair) for pair in peers("versions").items())

    def ratio(mode: str, library: str, size: tuple) -> float:
        faster = max(
            median(each)
            for (name, at), each in speeds.items()
            if at == size and name.startswith(library)
        )
        return median(speeds[f"ours, {mode}", size]) / faster

    yield "### Against RLtools, Stable-Baselines3 and SBX"
    yield f"Steps per second on one core: the median of {effort.rounds}, and the range."
    yield f"The peers are {versions}."
    header = ["hidden, batch", *map(str, SIZES)]
    names = dict.fromkeys(name for name, _ in speeds)
    yield table(header, ([n, *(median_and_range(speeds[n, s]) for s in SIZES)] for n in names))
    rows = [
        [
            f"{mode}, against {peer}",
            *(figure(ratio(mode, peer, s)) for s in SIZES),
        ]
        for mode in ("in blocks", "strict")
        for peer in PEERS
    ]
    yield table(header, rows)


def on_avx2(effort: Effort) -> Iterator[str]:
    yield "### Both held to AVX2"
    if "AVX" not in describe_cpu():
        yield "Not measured: it needs AVX2."
        return
    with (
        Worker("ours", **OURS_ON_AVX2) as ours,
        Worker("rltools_peer", peers_python(), **RLTOOLS_ON_AVX2) as peer,
    ):
        measures = {
            "ours": partial(
                ours, "steps_per_second", overrides=td3(MEDIUM), seconds=effort.seconds
            ),
            "peer": partial(peer, "steps_per_second", seconds=effort.seconds, **MEDIUM._asdict()),
        }
        speeds = interleaved(measures, 2 * effort.rounds + 1).values()
    ours_median, peer_median = map(median, speeds)
    row = [str(MEDIUM), *map(median_and_range, speeds), figure(ours_median / peer_median)]
    yield table(["steps per second", "ours, strict", "RLtools, OpenBLAS", "ratio"], [row])


def default_recipe(effort: Effort) -> Iterator[str]:
    cheetah = robust("HalfCheetah-v5")
    runs = {
        "HalfCheetah": cheetah,
        "HalfCheetah, `effort=4`": [*cheetah, "effort=4"],
    }
    with Worker("ours") as ours:
        precisions = ours("precisions")
        measures = {
            (name, precision): partial(
                ours,
                "steps_per_second",
                overrides=[*overrides, f"precision={precision}"],
                seconds=3 * effort.seconds,
            )
            for name, overrides in runs.items()
            for precision in precisions
        }
        speeds = {key: median(each) for key, each in interleaved(measures, effort.rounds).items()}
        episode = ours("seconds_per_episode", episodes=round(200 * effort.seconds))
    rows = [[name, *(f"{1e3 / speeds[name, each]:.2f}" for each in precisions)] for name in runs]
    yield "### A step of `robust`"
    yield "Milliseconds on one core, with the simulator's time."
    yield table(["task", *(f"`precision={each}`" for each in precisions)], rows)
    yield f"An episode of one step and one update takes {1e3 * episode:.1f} ms."


def breakdown(effort: Effort) -> Iterator[str]:
    rows = []
    with Worker("ours") as ours:
        for size in SIZES:
            parts = ours("seconds_by_part", overrides=td3(size), seconds=2 * effort.seconds)
            times = [
                *parts.values(),
                sum(parts.values()),
                ours("products_seconds", **size._asdict()),
            ]
            rows.append([str(size), *(f"{1e6 * each:,.0f}" for each in times)])
    yield "### Where our time goes"
    yield (
        "Microseconds for one environment step and its update, in strict `td3`. The last column "
        "has that update's matrix products alone, through BLAS, on operands that stay in the cache."
    )
    yield table(["hidden, batch", *parts, "total", "products alone"], rows)


def own_parts(effort: Effort) -> Iterator[str]:
    critic = "network.critic.name=examples.residual_critic:ResidualCritic"
    runs = {
        "built in": [],
        "`examples/residual_critic.py`": [critic],
        "`examples/bounded_actor.py`": ["actor.loss.name=examples.bounded_actor:BoundedActor"],
    }
    paths = [str(BENCHMARKS.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    with Worker("ours", PYTHONPATH=os.pathsep.join(paths)) as ours:
        measures = {
            (name, backend): partial(
                ours,
                "steps_per_second",
                overrides=[*robust(ENV), *overrides, f"backend={backend}"],
                seconds=2 * effort.seconds,
            )
            for name, overrides in runs.items()
            for backend in ("fused", "torch")
        }
        speeds = interleaved(measures, effort.rounds)
    rows = [
        [
            name,
            median_and_range(speeds[name, "fused"]),
            figure(median(speeds["built in", "fused"]) / median(speeds[name, "fused"])),
            median_and_range(speeds[name, "torch"]),
        ]
        for name in runs
    ]
    yield "### Your own parts"
    yield "Steps per second of `robust` on the lander. Each example has the built-in's products."
    yield table(["part", "`fused`", "time over the built-in's", "`torch`"], rows)


def threads(effort: Effort) -> Iterator[str]:
    yield "### Two cores against one"
    if usable_cores() < 2:
        yield "Not measured: it needs two cores."
        return
    runs = {
        "`robust` on the lander": robust(ENV),
        "`robust` on the walker": robust("BipedalWalker-v3"),
        **{f"strict `td3` at {size}": td3(size) for size in SIZES},
    }
    with Worker("ours") as one_core, Worker("ours", cores=2) as two_cores:
        measures = {
            (name, cores): partial(
                worker,
                "steps_per_second",
                overrides=overrides,
                seconds=2 * effort.seconds,
            )
            for name, overrides in runs.items()
            for cores, worker in enumerate([one_core, two_cores], 1)
        }
        speeds = interleaved(measures, effort.rounds)
    rows = []
    for name in runs:
        one, two = speeds[name, 1], speeds[name, 2]
        gain = f"{median(two) / median(one):.2f}×"
        rows.append([name, median_and_range(one), median_and_range(two), gain])
    yield "Steps per second, at one update for each step."
    yield table(["run", "one core", "two cores", "ratio"], rows)
