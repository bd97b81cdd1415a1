"""The handle on one worker process, used both locally and on a Ray node."""

import contextlib
import json
import os
import signal
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from ddpg_lightning.child_process import ChildProcess
from ddpg_lightning.config.yaml_text import dump_yaml


class RunProcess(ChildProcess):
    def __init__(self, gpu: str | None = None) -> None:
        self.gpu, visible = gpu, {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
        environment = {"OMP_NUM_THREADS": "1", **os.environ, **visible}
        super().__init__("-m", f"{__package__}.main", environment=environment)

    def start(self, config: dict[str, Any], folder: Path) -> None:
        request = json.dumps({"config": dump_yaml(config), "folder": str(folder.absolute())})
        # If the worker has just died, `failure` says so.
        with contextlib.suppress(BrokenPipeError):
            self.requests.write(request.encode() + b"\n")
            self.requests.flush()

    def has_ended_job(self, seconds: float = 0) -> bool:
        # A dead worker's children may keep its pipe open, so the pipe alone cannot tell.
        return bool(wait([self.answers.fileno()], seconds)) or self.has_died

    def failure(self) -> str | None:
        """Why the job that has ended failed, or None if it finished."""
        if wait([self.answers.fileno()], 0) and (line := self.answers.readline()):
            return json.loads(line)["failure"]
        self.wait(seconds=5)
        self.kill()
        return f"Its worker process died ({self.cause_of_death()})."

    def kill(self) -> None:
        """End the worker and all that it started."""
        if self.answers.closed:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.ask_to_close()
        self.answers.close()
