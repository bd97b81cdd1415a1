"""A worker's main program: it reads pickled requests on stdin, and answers on stdout."""

import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from typing import Any, BinaryIO

import cloudpickle
import gymnasium

from ddpg_lightning.config import plugins
from ddpg_lightning.envs.journal import Journal
from ddpg_lightning.envs.pool.held import Held, Job
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError, RunError, UserCodeError


def write_message(pipe: Any, content: bytes) -> None:
    pipe.write(len(content).to_bytes(8, "little") + content)
    pipe.flush()


def read_messages(pipe: Any) -> Iterator[bytes]:
    """Yields length-prefixed messages, until the pipe closes."""
    while size := int.from_bytes(pipe.read(8), "little"):
        if len(content := pipe.read(size)) < size:
            return
        yield content


def surroundings() -> tuple[Any, ...]:
    """What a worker needs, to find the code and the ids that this process can."""
    specs = []
    for spec in gymnasium.registry.values():
        if not str(spec.entry_point).startswith("gymnasium."):
            # dm_control's take seconds to import, and register themselves when they are named.
            with contextlib.suppress(Exception):
                specs += [] if spec.namespace == "dm_control" else [cloudpickle.dumps(spec)]
    return sys.path, plugins.folders_entered, specs


def adopt(path: list[str], folders_entered: dict[str, str], specs: list[bytes]) -> None:
    sys.path[:] = path
    plugins.folders_entered.update(folders_entered)
    for content in specs:
        with contextlib.suppress(Exception):  # an id that is needed is missed with a clear error
            spec = pickle.loads(content)
            gymnasium.registry.setdefault(spec.id, spec)


def serve(requests: BinaryIO, answers: BinaryIO, journal: Journal) -> None:
    def answer(kind: str, value: Any) -> None:
        write_message(answers, cloudpickle.dumps((kind, value)))

    def opened(builder: bytes) -> Job:
        def build(held: Held) -> Any:
            journal.clear()  # building is no step, so it has no time limit
            return pickle.loads(builder)(held)

        return build

    messages = read_messages(requests)
    adopt(*pickle.loads(next(messages)))
    with contextlib.closing(Held(lambda message: answer("progress", message))) as held:
        for message in messages:
            try:
                builders, job = pickle.loads(message)
                held.builders |= {name: opened(each) for name, each in builders.items()}
                answer("result", job(held))
            except (InputError, RunError) as error:
                answer("error", described(error, error.__cause__))
            except Exception as error:
                answer("error", described(UserCodeError(f"a worker raised {error!r}"), error))


def described(error: Exception, cause: BaseException | None) -> tuple[type, str, str | None]:
    """Returns an error's type, message and traceback, since it may not survive pickling."""
    text = "".join(traceback.format_exception(cause)).rstrip() if cause else None
    return type(error), str(error), text


def main() -> None:
    # Moved aside, so that a simulator which prints or reads cannot disturb them.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Simulator.journal = journal = Journal(sys.argv.pop())
    with contextlib.suppress(BrokenPipeError, StopIteration):
        serve(requests, answers, journal)


if __name__ == "__main__":
    main()
