"""Workers that are processes on this machine."""

import time
from collections import deque
from multiprocessing.connection import wait

import psutil

from ddpg_lightning.studies.workers.jobs import SECONDS_TO_SAVE, Job, Outcome
from ddpg_lightning.studies.workers.process import WorkerProcess

_BYTES_PER_WORKER = 600_000_000


def default_worker_count(threads_per_run: int) -> int:
    """One for each core that this process may use, as far as the free memory goes."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    room = psutil.virtual_memory().available // _BYTES_PER_WORKER
    return max(1, min((cores or 1) // threads_per_run, room))


class LocalWorkers:
    def __init__(self, count: int) -> None:
        self.capacity = count
        self._waiting: deque[Job] = deque()
        self._jobs: dict[WorkerProcess, Job | None] = {}

    @property
    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if job]

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def poll(self, seconds: float) -> list[Outcome]:
        self._start_waiting_jobs()
        busy = {worker: job for worker, job in self._jobs.items() if job}
        wait([worker.fileno() for worker in busy], seconds)
        outcomes = []
        for worker, job in busy.items():
            if worker.has_ended_job():
                outcomes.append(Outcome(job, worker.failure()))
                self._jobs[worker] = None
                if outcomes[-1].failure:
                    # Whatever broke the run may have left its process unfit for the next.
                    worker.kill()
        self._start_waiting_jobs()
        return outcomes

    def close(self) -> None:
        try:
            for worker in self._jobs:
                worker.ask_to_stop()
            deadline = time.monotonic() + SECONDS_TO_SAVE
            for worker, job in self._jobs.items():
                worker.wait(deadline - time.monotonic() if job else 0)
        finally:
            for worker in self._jobs:
                worker.kill()

    def _bury_the_dead(self) -> None:
        for worker in [each for each, job in self._jobs.items() if not job and not each.alive]:
            worker.kill()
            del self._jobs[worker]

    def _start_waiting_jobs(self) -> None:
        self._bury_the_dead()
        while self._waiting and len(self.running) < self.capacity:
            idle = (worker for worker, job in self._jobs.items() if not job)
            worker, job = next(idle, None) or WorkerProcess(), self._waiting.popleft()
            self._jobs[worker] = job
            worker.start(job.config, job.folder)
