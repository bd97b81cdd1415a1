"""The handle on one worker process, used both locally and on a Ray node."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO, Any, cast

from ddpg_lightning.config.yaml_text import dump_yaml


class WorkerProcess:
    def __init__(self, gpu: str | None = None) -> None:
        self.gpu = gpu
        # In a session of its own it misses the terminal's Ctrl-C, and so is told exactly once.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", f"{__package__}.main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            env={"OMP_NUM_THREADS": "1", **os.environ}
            | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)

    def fileno(self) -> int:
        return self._answers.fileno()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def start(self, config: dict[str, Any], folder: Path) -> None:
        request = json.dumps({"config": dump_yaml(config), "folder": str(folder.absolute())})
        # If the worker has just died, `failure` says so.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(request.encode() + b"\n")
            self._requests.flush()

    def has_ended_job(self, seconds: float = 0) -> bool:
        # A dead worker's children may keep its pipe open, so the pipe alone cannot tell.
        return bool(wait([self.fileno()], seconds)) or not self.alive

    def failure(self) -> str | None:
        """Why the job that has ended failed, or None if it finished."""
        if wait([self.fileno()], 0) and (line := self._answers.readline()):
            return json.loads(line)["failure"]
        self.wait(seconds=5)
        self.kill()
        code = self._process.returncode
        cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        return f"Its worker process died ({cause})."

    def ask_to_stop(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(seconds, 0))

    def kill(self) -> None:
        """End the worker and all that it started."""
        if self._answers.closed:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.ask_to_stop()
        self._answers.close()
