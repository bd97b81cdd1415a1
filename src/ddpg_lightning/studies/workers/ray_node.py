"""What runs on a Ray node: an actor around the same worker process that a local sweep uses."""

import tempfile
import threading
from pathlib import Path
from typing import Any

from ddpg_lightning.studies.workers.process import WorkerProcess
from ddpg_lightning.studies.workers.transfer import Files, pack, unpack


class NodeWorker:
    """As a child, a crashing run cannot take the actor along: a dead actor means a lost node."""

    def __init__(self) -> None:
        self._process = WorkerProcess()
        self._stopping = threading.Event()

    def ready(self) -> None:
        """Answers once Ray has found room for this actor."""

    def run(self, config: dict[str, Any], files: Files) -> tuple[str | None, Files]:
        """Start or carry on a run in a temporary folder. Returns its failure and its files."""
        if not self._process.alive:
            self._process = WorkerProcess()
        with tempfile.TemporaryDirectory(prefix="ddpg-lightning-") as scratch:
            folder = Path(scratch, "run")
            unpack(files, folder)
            self._process.start(config, folder)
            while not self._process.has_ended_job(seconds=0.2):
                if self._stopping.is_set():
                    self._process.ask_to_stop()
            failure = self._process.failure()
            if failure:
                self._process.kill()
            return failure, pack(folder)

    def stop(self) -> None:
        """Have `run` save and return."""
        self._stopping.set()
