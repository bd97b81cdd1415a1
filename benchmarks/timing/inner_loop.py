"""The matrix products of one update of `td3`, through BLAS with nothing between them."""

import collections
import itertools
import time

import numba
import numpy as np

OBSERVATION, ACTION, CRITICS, UPDATES = 8, 2, 2, 32


def products_seconds(width: int, batch: int) -> float:
    """Each is repeated on operands that stay in the cache."""
    seconds = 0.0
    for (kind, inputs, outputs), count in products_of_an_update(width).items():
        x, w, dz = (
            np.ones(shape, np.float32)
            for shape in [(batch, inputs), (inputs, outputs), (batch, outputs)]
        )
        a, b = {"forward": (x, w), "input gradient": (dz, w.T), "weight gradient": (x.T, dz)}[kind]
        operands = a, b, a @ b, UPDATES
        seconds += count * least_seconds(lambda same=operands: multiply(*same)) / UPDATES
    return seconds


def products_of_an_update(width: int) -> dict[tuple[str, int, int], float]:
    """How often each product is taken. The actor moves on half of the updates, up one critic."""
    counts: dict[tuple[str, int, int], float] = collections.defaultdict(float)
    actor, critic = [OBSERVATION, width, width, ACTION], [OBSERVATION + ACTION, width, width, 1]
    for sizes, times, learns in (critic, CRITICS, True), (actor, 0.5, True), (critic, 0.5, False):
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            counts["forward", inputs, outputs] += times
            if learns:
                counts["weight gradient", inputs, outputs] += times
            if depth > 0:
                counts["input gradient", inputs, outputs] += times
            elif not learns:
                counts["input gradient", ACTION, outputs] += times
    for sizes in actor, *[critic] * CRITICS:  # the TD target
        for inputs, outputs in itertools.pairwise(sizes):
            counts["forward", inputs, outputs] += 1
    return counts


@numba.njit
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, repeats: int) -> None:
    for _ in range(repeats):
        np.dot(a, b, out)


def least_seconds(work, repeats: int = 7) -> float:
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
    return min(durations)
