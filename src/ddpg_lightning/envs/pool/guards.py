"""Ends a worker and all that it started when our process dies, however that happens."""

import contextlib
import ctypes
import os
import signal
import struct
import subprocess
import sys
from typing import Any

# Its stdin closes when we die. A worker stuck in C could not see to this.
SCRIPT = 'read line; sleep 2; kill -s KILL -- "-$0" 2>/dev/null; rm -f "$1"'
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, with JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE.
EXTENDED_LIMITS, KILL_ON_CLOSE = 9, struct.pack("<16xI124x", 0x2000)
PROCESS_SET_QUOTA, PROCESS_TERMINATE = 0x100, 0x1


class ShellGuard:
    """POSIX: a shell that waits to kill the worker's process group, and to delete its journal."""

    def __init__(self, pid: int, journal: str) -> None:
        self.pid, command = pid, ["/bin/sh", "-c", SCRIPT, str(pid), journal]
        self.shell = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.shell.kill()
        self.shell.communicate()


class JobGuard:
    """Windows: a job object, whose processes the system kills once our handle to it closes."""

    def __init__(self, pid: int, journal: str) -> None:
        # Handles fit in 32 bits, so ctypes' default types serve.
        self.kernel: Any = vars(ctypes)["WinDLL"]("kernel32")
        self.job = self.kernel.CreateJobObjectW(None, None)
        limits = EXTENDED_LIMITS, KILL_ON_CLOSE, len(KILL_ON_CLOSE)
        self.kernel.SetInformationJobObject(self.job, *limits)
        process = self.kernel.OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, False, pid)
        self.kernel.AssignProcessToJobObject(self.job, process)
        self.kernel.CloseHandle(process)

    def kill(self) -> None:
        self.kernel.CloseHandle(self.job)
        self.job = None


Guard: type[ShellGuard | JobGuard] = JobGuard if sys.platform == "win32" else ShellGuard
