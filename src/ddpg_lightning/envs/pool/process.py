"""The handle on one worker: starting it, hearing from it, and making sure that it ends."""

import contextlib
import os
import queue
import tempfile
import threading
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from ddpg_lightning.child_process import ChildProcess
from ddpg_lightning.envs.journal import place_of, read_journal
from ddpg_lightning.envs.pool import worker
from ddpg_lightning.envs.pool.guards import Guard
from ddpg_lightning.errors import SimulatorError

SECONDS_TO_CLOSE = 5


class WorkerProcess(ChildProcess):
    def __init__(self, inbox: "queue.SimpleQueue[tuple[WorkerProcess, bytes | None]]") -> None:
        descriptor, name = tempfile.mkstemp(prefix="ddpg-lightning-", suffix=".jsonl")
        os.close(descriptor)
        self.journal = Path(name)
        self.knows: dict[str, bytes] = {}  # the builders that it has been sent
        self.unsent = [cloudpickle.dumps(worker.surroundings())]
        self.last_sign: Any = None
        self.silence, self.is_playing = 0.0, False
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": python_path()}
        super().__init__("-u", "-m", worker.__name__, name, environment=environment)
        self.guard = Guard(self.process.pid, name)
        threading.Thread(target=self.listen, args=(inbox,), daemon=True).start()

    def listen(self, inbox: queue.SimpleQueue) -> None:
        with self.answers:
            for message in worker.read_messages(self.answers):
                inbox.put((self, message))
        inbox.put((self, None))

    def start(self, job: Any, builders: dict[str, bytes]) -> None:
        new = {name: each for name, each in builders.items() if self.knows.get(name) is not each}
        messages = [*self.unsent, cloudpickle.dumps((new, job))]
        self.knows, self.unsent, self.silence = dict(builders), [], 0.0
        with contextlib.suppress(OSError):  # if it has died, the pool will notice
            for message in messages:
                worker.write_message(self.requests, message)

    def note_time(self, seconds: float) -> None:
        """Updates `silence`: how long the current step, reset or build has lasted."""
        status = self.journal.stat()
        sign = status.st_size, status.st_mtime_ns
        self.silence = self.silence + seconds if sign == self.last_sign else 0.0
        self.last_sign, self.is_playing = sign, status.st_size > 0

    def place(self) -> str:
        if not (content := self.journal.read_bytes()):
            return "while it was being built"
        heading, actions = read_journal(content)
        return place_of(len(actions), heading.episode, heading.seed)

    def death(self) -> SimulatorError:
        self.wait(SECONDS_TO_CLOSE)
        cause = self.cause_of_death()
        return SimulatorError(f"the simulator's process died ({cause}), {self.place()}")

    def kill(self) -> None:
        """End it, and all that it started."""
        with contextlib.suppress(psutil.Error):
            family = [] if self.has_died else psutil.Process(self.process.pid).children(True)
            for child in family:
                child.kill()
        self.guard.kill()
        self.process.kill()
        self.process.wait()
        self.ask_to_close()
        self.journal.unlink(missing_ok=True)


def python_path() -> str:
    """Returns the PYTHONPATH under which a worker imports this very copy of the package."""
    home = str(Path(__file__).parents[3])
    given = os.environ.get("PYTHONPATH", "")
    is_installed = Path(home).name.endswith("-packages")
    return given if is_installed else os.pathsep.join(filter(None, [home, given]))
