"""A measurement in a process of its own, which answers one line of JSON with another."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parent.parent
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


def pin(cores: int) -> Callable[[], None] | None:
    """Keeps a new process to its last few cores, where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        return None
    return lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])


class Worker:
    """Calls the functions that a module of this folder serves."""

    def __init__(
        self, module: str, python: Path | str = sys.executable, cores: int = 1, **variables: str
    ) -> None:
        self.module = module
        self.process = subprocess.Popen(
            [python, "-m", f"timing.{module}"],
            cwd=BENCHMARKS,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(cores)) | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=pin(cores),
        )
        # Its imports must end before anything else is timed.
        self.answer()

    def __call__(self, function: str, **arguments: Any) -> Any:
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        return self.answer()

    def answer(self) -> Any:
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"The worker '{self.module}' failed; its error is above.")
        return json.loads(line)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.communicate()


def serve(*functions: Callable) -> None:
    by_name = {function.__name__: function for function in functions}
    # Whatever a library prints must stay out of the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    print(json.dumps("ready"), file=answers, flush=True)
    for line in sys.stdin:
        name, arguments = json.loads(line)
        print(json.dumps(by_name[name](**arguments)), file=answers, flush=True)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Under runs/, since the system's temporary folder may lie in memory and flatter a write."""
    runs = BENCHMARKS.parent / "runs"
    runs.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".speed-", dir=runs) as folder:
        yield Path(folder)
