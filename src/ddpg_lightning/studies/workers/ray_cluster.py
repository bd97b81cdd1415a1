"""Workers that are actors on a Ray cluster."""

import contextlib
import logging
import signal
import socket
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError

from ddpg_lightning.errors import InputError, Interrupted, RunError
from ddpg_lightning.studies.workers.jobs import SECONDS_TO_SAVE, RunJob, RunOutcome
from ddpg_lightning.studies.workers.ray_node import NodeWorker
from ddpg_lightning.studies.workers.transfer import pack, unpack

_MOST_LOSSES_OF_A_RUN = 4
_MOST_FAILED_STARTS = 3


def check_address(address: str) -> None:
    """Refuses an address that does not answer, which Ray would retry for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}.")
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`."
        ) from None


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """Defers signals, since Ray turns an exception from a handler into a SystemError."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


class RayWorkers:
    def __init__(
        self, address: str, limit: int | None, needs: dict[str, int], runtime_env: dict[str, Any]
    ) -> None:
        """`needs` is what one run reserves, by Ray's names for resources."""
        _connect(address, runtime_env)
        self._limit = limit
        self._needs = needs
        self._actor_class: Any = ray.remote(NodeWorker).options(
            num_cpus=needs["CPU"], num_gpus=needs.get("GPU", 0), max_concurrency=2
        )
        self._waiting: deque[RunJob] = deque()
        self._starting: dict[Any, Any] = {}
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, RunJob]] = {}
        self._losses: Counter[RunJob] = Counter()
        self._failed_starts = 0

    @property
    @_signals_deferred()
    def capacity(self) -> int:
        """Returns how many runs fit, but at least 1, so that an autoscaler adds a node."""
        slots = sum(
            min(int(node["Resources"].get(name, 0) // need) for name, need in self._needs.items())
            for node in ray.nodes()
            if node["Alive"]
        )
        return max(1, min(slots, self._limit or slots))

    @property
    def running(self) -> list[RunJob]:
        return [job for _, job in self._busy.values()]

    def submit(self, job: RunJob) -> None:
        self._waiting.append(job)

    @_signals_deferred()
    def poll(self, seconds: float) -> list[RunOutcome]:
        # Only an actor that is up gets a job, so that none waits on a node that has gone.
        while self._waiting and self._idle:
            actor, job = self._idle.pop(), self._waiting.popleft()
            self._busy[actor.start.remote(job.config, pack(job.folder))] = actor, job
        self._ask_for_actors()
        ready, _ = ray.wait([*self._starting, *self._busy], timeout=seconds)
        if not ready:
            return []
        if ready[0] in self._starting:
            self._admit(ready[0])
            return []
        outcome = self._collect(ready[0])
        return [outcome] if outcome else []

    def close(self) -> None:
        try:
            for actor, _ in self._busy.values():
                actor.stop.remote()
            deadline = time.monotonic() + SECONDS_TO_SAVE
            while self._busy and time.monotonic() < deadline:
                with _signals_deferred():
                    for reference in ray.wait(list(self._busy), timeout=0.2)[0]:
                        self._collect(reference)
        finally:
            ray.shutdown()

    def _ask_for_actors(self) -> None:
        while len(self._starting) < len(self._waiting) and (
            len(self._starting) + len(self._busy) < (self._limit or self.capacity + 1)
        ):
            actor = self._actor_class.remote()
            self._starting[actor.ready.remote()] = actor

    def _admit(self, reference: Any) -> None:
        actor = self._starting.pop(reference)
        try:
            ray.get(reference)
        except RayError as error:
            self._failed_starts += 1
            if self._failed_starts >= _MOST_FAILED_STARTS and not self._busy and not self._idle:
                raise RunError(
                    "Ray could not start a worker. Is this version of ddpg-lightning installed "
                    f"on every node? {error}"
                ) from None
        else:
            self._failed_starts = 0
            self._idle.append(actor)

    def _collect(self, reference: Any) -> RunOutcome | None:
        """Returns a run's outcome, or None if it continues, on its node or from its checkpoint."""
        actor, job = self._busy.pop(reference)
        try:
            files, has_ended, failure = ray.get(reference)
        except RayTaskError as error:
            return RunOutcome(job, f"Its node could not run it: {error.cause!r}")
        except RayError as error:
            # Idle actors may have died with it, and each would cost this run one of its tries.
            self._idle.clear()
            self._losses[job] += 1
            if self._losses[job] >= _MOST_LOSSES_OF_A_RUN:
                return RunOutcome(job, f"Its node was lost {self._losses[job]} times. {error}")
            self._waiting.appendleft(job)
            return None
        unpack(files, job.folder)
        if not has_ended:
            self._busy[actor.next_update.remote()] = actor, job
            return None
        self._idle.append(actor)
        return RunOutcome(job, failure)


def _connect(address: str, runtime_env: dict[str, Any]) -> None:
    our_handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, runtime_env=runtime_env, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError, RayError) as error:
        with contextlib.suppress(RayError):
            ray.shutdown()
        raise InputError(f"Cannot use the Ray cluster at {address}: {error}") from None
    except SystemError as error:
        # Connecting can take long, so signals are not deferred here.
        raise (error.__cause__ if isinstance(error.__cause__, Interrupted) else error) from None
    finally:
        # Ray's own would exit before the runs are saved.
        signal.signal(signal.SIGTERM, our_handler)
