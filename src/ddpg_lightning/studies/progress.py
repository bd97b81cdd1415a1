"""Keeping count of a study's jobs as its workers get through them."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ddpg_lightning.studies.reading import read_summary
from ddpg_lightning.studies.workers.jobs import RunJob, RunOutcome, Workers

_SECONDS_BETWEEN_LOOKS = 0.25


@dataclass
class RunCounts:
    """The runs of one variant on one task."""

    total: int = 0
    done: int = 0
    solved: int = 0
    failed: int = 0
    running: int = 0
    seconds: list[float] = field(default_factory=list)

    @property
    def waiting(self) -> int:
        return self.total - self.done - self.failed - self.running


class StudyProgress:
    def __init__(self, workers: Workers, on_change: Callable[[RunOutcome | None], None]) -> None:
        self.workers = workers
        self.counts: dict[tuple[str, str], RunCounts] = {}
        self.failures: list[RunOutcome] = []
        self.runs_to_come = 0
        """Runs that are expected but not yet submitted, for the estimate of the time left."""
        self._on_change = on_change
        self._open_jobs: set[RunJob] = set()
        self._started: dict[RunJob, float] = {}

    def submit(self, jobs: Iterable[RunJob]) -> list[RunJob]:
        """Returns those that are not finished already, and so will have an outcome."""
        submitted = []
        for job in jobs:
            self._runs_of(job).total += 1
            if job.finished:
                self._count_finished(job)
            else:
                self.workers.submit(job)
                submitted.append(job)
        self._open_jobs.update(submitted)
        return submitted

    def poll(self) -> list[RunOutcome]:
        outcomes = self.workers.poll(_SECONDS_BETWEEN_LOOKS)
        now = time.monotonic()
        self._started = {job: self._started.get(job, now) for job in self.workers.running}
        for runs in self.counts.values():
            runs.running = 0
        for job in self._started:
            self._runs_of(job).running += 1
        for outcome in outcomes:
            self._open_jobs.remove(outcome.job)
            if outcome.failure is None:
                self._count_finished(outcome.job)
            else:
                self._runs_of(outcome.job).failed += 1
                self.failures.append(outcome)
            self._on_change(outcome)
        self._on_change(None)
        return outcomes

    def run_all(self, jobs: Iterable[RunJob]) -> None:
        self.submit(jobs)
        while self._open_jobs:
            self.poll()

    def seconds_left(self) -> float | None:
        """Estimates the time left from the finished runs, or returns None if there are none."""
        every = [seconds for runs in self.counts.values() for seconds in runs.seconds]
        if not every:
            return None
        overall = statistics.fmean(every)

        def usual(runs: RunCounts) -> float:
            return statistics.fmean(runs.seconds) if runs.seconds else overall

        now = time.monotonic()
        under_way = [max(usual(self._runs_of(j)) - (now - t), 0) for j, t in self._started.items()]
        queued = sum(usual(runs) * runs.waiting for runs in self.counts.values())
        work = sum(under_way) + queued + overall * self.runs_to_come
        return max([work / max(len(under_way), self.workers.capacity), *under_way])

    def _runs_of(self, job: RunJob) -> RunCounts:
        return self.counts.setdefault((job.task, job.variant), RunCounts())

    def _count_finished(self, job: RunJob) -> None:
        summary, runs = read_summary(job.folder) or {}, self._runs_of(job)
        runs.done += 1
        runs.solved += bool(summary.get("solved"))
        runs.seconds.append(summary.get("seconds", 0.0))
