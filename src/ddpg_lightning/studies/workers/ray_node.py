"""What runs on a Ray node: an actor around the same worker process that a local sweep uses."""

import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.workers.process import RunProcess
from ddpg_lightning.studies.workers.transfer import Files, pack, unpack


class Update(NamedTuple):
    files: Files
    has_ended: bool = False
    failure: str | None = None


class NodeWorker:
    """Runs jobs in a child process, so that only a lost node, and no crash, kills this actor."""

    def __init__(self) -> None:
        self._process = RunProcess()
        self._stopping = threading.Event()

    def ready(self) -> None:
        """Answers once Ray has scheduled this actor."""

    def start(self, config: dict[str, Any], files: Files) -> Update:
        """Starts or carries on a run in a temporary folder, and returns its first update."""
        if self._process.has_died:
            self._process = RunProcess()
        self._scratch = tempfile.TemporaryDirectory(prefix="ddpg-lightning-")
        self._folder = RunFolder(Path(self._scratch.name, "run"))
        unpack(files, self._folder.path)
        self._sent = self._saved_at()
        self._process.start(config, self._folder.path)
        return self.next_update()

    def next_update(self) -> Update:
        """Waits for the run's next checkpoint, or its end."""
        while not self._process.has_ended_job(seconds=0.2):
            if self._stopping.is_set():
                self._process.ask_to_close()
            elif (saved_at := self._saved_at()) != self._sent:
                self._sent, files = saved_at, pack(self._folder.path)
                files.pop(self._folder.summary.name, None)  # it may be newer than the checkpoint
                return Update(files)
        if failure := self._process.failure():
            self._process.kill()
        with self._scratch:
            return Update(pack(self._folder.path), True, failure)

    def stop(self) -> None:
        """Asks the run to save and end."""
        self._stopping.set()

    def _saved_at(self) -> int | None:
        checkpoint = self._folder.checkpoint
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None
