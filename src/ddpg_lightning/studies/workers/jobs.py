"""What a study gives its workers, and what comes back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ddpg_lightning.studies.reading import read_summary

# A run takes 10 s at most to end its epoch; the rest is for writing a large checkpoint.
SECONDS_TO_SAVE = 60


@dataclass(frozen=True, eq=False)
class RunJob:
    """One run: start it in `folder`, or carry it on if it is there."""

    task: str
    variant: str
    config: dict[str, Any]
    folder: Path

    @property
    def name(self) -> str:
        return f"{self.task}, {self.variant}, seed {self.config['seed']}"

    @property
    def finished(self) -> bool:
        return read_summary(self.folder) is not None


@dataclass(frozen=True)
class RunOutcome:
    job: RunJob
    failure: str | None


def log_of(run_folder: Path) -> Path:
    """What a run printed. It lies beside the folder, which a run may fail to make."""
    return run_folder.with_name(f"{run_folder.name}.log")


class Workers(Protocol):
    @property
    def capacity(self) -> int:
        """How many jobs can run at once just now."""

    @property
    def running(self) -> list[RunJob]: ...

    def submit(self, job: RunJob) -> None: ...

    def poll(self, seconds: float) -> list[RunOutcome]:
        """Start what can be started, and wait that long at most for jobs to end."""

    def close(self) -> None:
        """Let running jobs save, then end every worker. A signal cuts the wait short."""
