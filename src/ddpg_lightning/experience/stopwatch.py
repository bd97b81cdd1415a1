"""A stopwatch, which can go on from the seconds of a run that is resumed."""

import time


class Stopwatch:
    """Runs from `start`, or inside a `with` block."""

    def __init__(self, earlier: float = 0.0) -> None:
        self.earlier = earlier
        self.started: float | None = None

    @property
    def seconds(self) -> float:
        return self.earlier + (0.0 if self.started is None else time.perf_counter() - self.started)

    def start(self) -> None:
        if self.started is None:
            self.started = time.perf_counter()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self.earlier, self.started = self.seconds, None
