"""A worker process: reads jobs from stdin as JSON lines, and answers each on stdout.

It serves many runs, since importing torch and Lightning costs seconds.
"""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from ddpg_lightning.config.loading import config_from_dict
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError, Interrupted, RunError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.workers.jobs import SECONDS_TO_SAVE, log_of
from ddpg_lightning.training.startup import import_training


def main() -> None:
    # Moved aside, so that an environment which prints or reads cannot disturb them.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Training puts its own handler in this one's place while it has something to save.
    signal.signal(signal.SIGTERM, lambda *_: _end_process_group())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM])
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, lines), daemon=True).start()
    with contextlib.suppress(Interrupted, BrokenPipeError):
        while line := lines.get():
            request = json.loads(line)
            folder = Path(request["folder"])
            with _output_to(log_of(folder)):
                failure = attempt(request["config"], folder)
            answers.write(json.dumps({"failure": failure}) + "\n")
    _end_process_group()


def _listen(requests: TextIO, lines: "queue.SimpleQueue[str]") -> None:
    for line in requests:
        lines.put(line)
    # The pipe closes when the study asks for a stop, and also when it is killed outright.
    lines.put("")
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(SECONDS_TO_SAVE)
    _end_process_group()


def _end_process_group() -> None:
    """Kills this worker, and any simulator that it started."""
    os.killpg(os.getpid(), signal.SIGKILL)


def attempt(config_yaml: str, folder: Path) -> str | None:
    """Returns why the run failed, if it did."""
    working_folder = os.getcwd()
    try:
        import_training()
        from ddpg_lightning.training.api import resume, train

        if RunFolder(folder).holds_run():
            resume(folder, progress=False)
        else:
            config = parse_yaml(config_yaml, "the job's config")
            train(config_from_dict({**config, "run_dir": str(folder)}), progress=False)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        explained = isinstance(error, InputError | RunError)
        return str(error) if explained else f"{type(error).__name__}: {error}"
    finally:
        os.chdir(working_folder)
    return None


@contextlib.contextmanager
def _output_to(log: Path) -> Iterator[None]:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        if log.stat().st_size == 0:
            log.unlink()


if __name__ == "__main__":
    main()
