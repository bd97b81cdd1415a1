"""A Python subprocess that is sent requests on stdin, and answers on stdout."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import IO, cast


class ChildProcess:
    def __init__(self, *arguments: str, environment: Mapping[str, str]) -> None:
        # In a session of its own it misses the terminal's Ctrl-C, and leads all that it starts.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            env=environment,
        )
        self.requests = cast(IO[bytes], self.process.stdin)
        self.answers = cast(IO[bytes], self.process.stdout)

    @property
    def has_died(self) -> bool:
        return self.process.poll() is not None

    def cause_of_death(self) -> str:
        code = self.process.returncode or 0
        return f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"

    def ask_to_close(self) -> None:
        with contextlib.suppress(OSError):
            self.requests.close()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(max(seconds, 0))
