"""A run's seconds, which go on from those of the run that it resumes."""

import time


class Clock:
    def __init__(self, earlier: float = 0.0) -> None:
        self.earlier = earlier
        self.started: float | None = None

    def start(self) -> None:
        if self.started is None:
            self.started = time.perf_counter()

    @property
    def seconds(self) -> float:
        return self.earlier + (0.0 if self.started is None else time.perf_counter() - self.started)


class Stopwatch:
    """The time spent inside it so far."""

    def __init__(self) -> None:
        self.clock = Clock()

    def __enter__(self) -> None:
        self.clock.start()

    def __exit__(self, *_: object) -> None:
        self.clock = Clock(self.clock.seconds)

    @property
    def seconds(self) -> float:
        return self.clock.seconds
