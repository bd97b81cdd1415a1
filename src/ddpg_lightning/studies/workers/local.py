"""Workers that are processes on this machine."""

import time
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait

from ddpg_lightning.studies.workers.jobs import SECONDS_TO_SAVE, RunJob, RunOutcome
from ddpg_lightning.studies.workers.process import RunProcess


class LocalWorkers:
    def __init__(self, count: int, gpus: Sequence[str]) -> None:
        self.capacity, self._gpus = count, gpus
        self._waiting: deque[RunJob] = deque()
        self._jobs: dict[RunProcess, RunJob | None] = {}

    @property
    def running(self) -> list[RunJob]:
        return [job for job in self._jobs.values() if job]

    def submit(self, job: RunJob) -> None:
        self._waiting.append(job)

    def poll(self, seconds: float) -> list[RunOutcome]:
        self._start_waiting_jobs()
        busy = {worker: job for worker, job in self._jobs.items() if job}
        wait([worker.answers.fileno() for worker in busy], seconds)
        outcomes = []
        for worker, job in busy.items():
            if worker.has_ended_job():
                outcomes.append(RunOutcome(job, worker.failure()))
                self._jobs[worker] = None
                if outcomes[-1].failure:
                    # Whatever broke the run may have left its process unfit for the next.
                    worker.kill()
        self._start_waiting_jobs()
        return outcomes

    def close(self) -> None:
        try:
            for worker in self._jobs:
                worker.ask_to_close()
            deadline = time.monotonic() + SECONDS_TO_SAVE
            for worker, job in self._jobs.items():
                worker.wait(deadline - time.monotonic() if job else 0)
        finally:
            for worker in self._jobs:
                worker.kill()

    def _start_waiting_jobs(self) -> None:
        for worker in [each for each, job in self._jobs.items() if not job and each.has_died]:
            worker.kill()
            del self._jobs[worker]
        while self._waiting and len(self.running) < self.capacity:
            idle = (worker for worker, job in self._jobs.items() if not job)
            in_use = [worker.gpu for worker in self._jobs]
            gpu = min(self._gpus, key=in_use.count, default=None)
            worker, job = next(idle, None) or RunProcess(gpu), self._waiting.popleft()
            self._jobs[worker] = job
            worker.start(job.config, job.folder)
