"""Runs jobs where the simulators are. A job is a function of what its process holds."""

import collections
import logging
import pickle
import queue
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs import silence
from ddpg_lightning.envs.pool.held import Held, Job
from ddpg_lightning.envs.pool.process import SECONDS_TO_CLOSE, WorkerProcess
from ddpg_lightning.errors import InputError, SimulatorError, UserCodeError

log = logging.getLogger(__name__)

TICK_SECONDS = 0.05
# Of one tick. A longer one means that we were held up, perhaps with the workers waiting on us.
MOST_SECONDS_COUNTED = 0.5

Tick = Callable[[], None]
Progress = Callable[[int, Any], None]  # a job's index, and what it sent


class WorkerTraceback(Exception):
    pass


class Pool:
    """The pool with no workers, which runs the jobs in turn in this process."""

    size = 1

    def __init__(self) -> None:
        self.held = Held()

    def provide(self, name: str, builder: Job) -> None:
        self.held.builders[name] = builder

    def run(
        self, jobs: Sequence[Job | None], tick: Tick | None = None, progress: Progress | None = None
    ) -> list[Any]:
        """Each job's result, or its SimulatorError. Worker i starts on job i, if there is one."""
        results: list[Any] = []
        for job in jobs:
            try:
                results.append(job and job(self.held))
            except SimulatorError as error:
                results.append(error)
        return results

    def call(self, job: Job, tick: Tick | None = None) -> Any:
        """Runs one job on the first worker, and raises its error."""
        (result,) = self.run([job], tick)
        if isinstance(result, SimulatorError):
            raise result
        return result

    def drop(self, *names: str) -> None:
        self.held.drop(*names)

    def close(self) -> None:
        self.held.close()


class WorkerPool(Pool):
    """A worker whose job fails is ended, and a new one takes its place when it is needed."""

    def __init__(self, size: int, timeout: float | None) -> None:
        self.size, self.timeout = size, timeout
        self.builders: dict[str, bytes] = {}
        self.inbox: queue.SimpleQueue = queue.SimpleQueue()
        self.workers: dict[int, WorkerProcess] = {}
        self.has_replaced = False
        self.warned_of: set[bool] = set()  # playing, and building
        weakref.finalize(self, close_workers, self.workers)

    def provide(self, name: str, builder: Job) -> None:
        try:
            self.builders[name] = cloudpickle.dumps(builder)
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"env.workers: the code that you passed cannot go to another process ({error}). "
                "Open files, connections and locks inside the factory, not around it."
            ) from None

    def run(
        self, jobs: Sequence[Job | None], tick: Tick | None = None, progress: Progress | None = None
    ) -> list[Any]:
        results: list[Any] = [None] * len(jobs)
        waiting = collections.deque(range(self.size, len(jobs)))
        first = [slot for slot, job in enumerate(jobs[: self.size]) if job]
        busy: dict[WorkerProcess, tuple[int, int]] = {}  # its slot, and its job's index

        def start(slot: int, index: int) -> None:
            busy[worker := self.worker(slot)] = slot, index
            worker.start(jobs[index], self.builders)

        def finish(worker: WorkerProcess, result: Any) -> None:
            slot, index = busy.pop(worker)
            results[index] = result
            if isinstance(result, SimulatorError):
                result.journal, self.has_replaced = worker.journal.read_bytes() or None, True
                if not self.is_timed_out(worker):
                    worker.ask_to_close()
                    worker.wait(SECONDS_TO_CLOSE)
                self.workers.pop(slot).kill()
            if waiting:
                start(slot, waiting.popleft())

        try:
            for slot in first:  # all at once, since each takes a while to import
                self.worker(slot)
            for slot in first:
                start(slot, slot)
            ticked = time.monotonic()
            while busy:
                worker, kind, value = self.next_message()
                if worker in busy and kind != "progress":
                    finish(worker, self.result_of(worker, kind, value))
                elif worker in busy and progress:
                    progress(busy[worker][1], value)
                if (passed := time.monotonic() - ticked) >= TICK_SECONDS:
                    ticked += passed
                    for worker in list(busy):
                        if failure := self.watch(worker, min(passed, MOST_SECONDS_COUNTED)):
                            finish(worker, failure)
                    if tick:
                        tick()
        finally:
            for slot, _ in busy.values():
                self.workers.pop(slot).kill()
        return results

    def worker(self, slot: int) -> WorkerProcess:
        if slot in self.workers and self.workers[slot].has_died:
            log.warning("A worker died between two jobs, and is replaced.")
            self.has_replaced = True
            self.workers.pop(slot).kill()
        if slot not in self.workers:
            self.workers[slot] = WorkerProcess(self.inbox)
        return self.workers[slot]

    def next_message(self) -> tuple[Any, str, Any]:
        try:
            worker, message = self.inbox.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return None, "", None
        return (worker, *pickle.loads(message)) if message else (worker, "death", None)

    def result_of(self, worker: WorkerProcess, kind: str, value: Any) -> Any:
        if kind != "error":
            return value if kind == "result" else worker.death()
        error_class, text, traceback = value
        if error_class is UserCodeError and self.has_replaced and not worker.journal.stat().st_size:
            error_class = SimulatorError  # it could be built before, so this too may pass
        error = error_class(text)
        error.__cause__ = traceback and WorkerTraceback(f"\n{traceback}")
        if not isinstance(error, SimulatorError):
            raise error
        return error

    def is_timed_out(self, worker: WorkerProcess) -> bool:
        return bool(self.timeout and worker.is_playing and worker.silence > self.timeout)

    def watch(self, worker: WorkerProcess, seconds: float) -> SimulatorError | None:
        if worker.has_died:  # its children may keep its pipe open
            return worker.death()
        worker.note_time(seconds)
        if self.is_timed_out(worker):
            return SimulatorError(
                f"the simulator did not respond in {self.timeout:g} s (env.timeout_seconds), "
                + worker.place()
            )
        is_watched = self.timeout and worker.is_playing
        is_news = not is_watched and worker.is_playing not in self.warned_of
        if is_news and worker.silence > silence.SECONDS:
            self.warned_of.add(worker.is_playing)
            silence.warn(worker.place(), "env.timeout_seconds")
        return None

    def drop(self, *names: str) -> None:
        """What workers hold is closed with them."""

    def close(self) -> None:
        close_workers(self.workers)


def close_workers(workers: dict[int, WorkerProcess]) -> None:
    """Ends the workers, after a little time to close simulators that may hold licences."""
    deadline = time.monotonic() + SECONDS_TO_CLOSE
    try:
        for worker in workers.values():
            worker.ask_to_close()
        for worker in workers.values():
            worker.wait(deadline - time.monotonic())
    finally:
        while workers:
            workers.popitem()[1].kill()


def pool_for(env: EnvConfig, most_workers: int | None = None) -> Pool:
    size = min(env.workers, most_workers or env.workers)
    return WorkerPool(size, env.timeout_seconds) if size else Pool()
