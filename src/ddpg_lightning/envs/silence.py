"""In our own process, a simulator's crash or hang cannot be survived, but it can be placed."""

import faulthandler
import logging
import os
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Mapping
from typing import Any

from ddpg_lightning.garbage import collection_paused

log = logging.getLogger(__name__)

SECONDS = 30.0
STDERR = 2
MARK: dict[str, Any] = {}  # the globals of each named call
# Java and Julia catch segfaults as part of their work, and must keep their own handlers.
RUNTIMES = {"jpype", "jnius", "juliacall", "julia"}
AT_WORK = threading.Lock()  # held by the watchdog while the process must not fork


def warn(place: str, remedy: str) -> None:
    log.warning(
        "The simulator has not responded for %g s, %s. If it hangs, set %s, and env.max_failures "
        "to go on past it.",
        *(SECONDS, place, remedy),
    )


def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **keywords)


def named_call(name: str) -> Callable[..., Any]:
    """Returns `call` under another name, which then shows in the stack that a crash prints."""
    return types.FunctionType(call.__code__.replace(co_name=name), MARK)


def hide_named_call(error: BaseException) -> None:
    """Takes that frame out of an error's traceback, since its name is meant for a crash."""
    ours = error.__traceback__
    if ours and ours.tb_next and ours.tb_next.tb_frame.f_globals is MARK:
        ours.tb_next = ours.tb_next.tb_next


class Watchdog(threading.Thread):
    """Warns of a simulator call that takes too long. It runs while any simulator is open."""

    latest: "Watchdog | None" = None

    def __init__(self, simulators: Mapping[int, Any]) -> None:
        super().__init__(daemon=True)
        self.simulators = simulators

    @classmethod
    def watch(cls, simulators: Mapping[int, Any]) -> None:
        if not (faulthandler.is_enabled() or RUNTIMES & sys.modules.keys()):
            faulthandler.enable(STDERR, all_threads=False)
        if not (cls.latest and cls.latest.is_alive()):
            cls.latest = cls(simulators)
            cls.latest.start()

    def run(self) -> None:
        last, ticks, has_warned = None, 0, False
        while self.simulators and not has_warned:
            with AT_WORK:
                # This fires only if C code that holds the GIL keeps the thread from coming round.
                faulthandler.dump_traceback_later(2 * SECONDS, file=STDERR)
            time.sleep(SECONDS / 30)
            # In Python 3.11, collecting while other threads' frames are read is unsafe (gh-106883).
            with AT_WORK, collection_paused():
                now = self.call_under_way()
            last, ticks = now, ticks + 1 if now and last and now[:2] == last[:2] else 0
            if now and ticks >= 30:
                has_warned = True
                warn(f"{now[1]}, {now[2]}", "env.workers=1 and env.timeout_seconds")
        with AT_WORK:
            faulthandler.cancel_dump_traceback_later()

    def call_under_way(self) -> tuple[int, str, str] | None:
        """Returns the episode, the step and the line of code of the simulator's current call."""
        for top in sys._current_frames().values():
            for frame, _ in traceback.walk_stack(top):
                if frame.f_globals is MARK:
                    simulator = frame.f_back.f_locals["self"]  # type: ignore[union-attr]
                    line = f"in {top.f_code.co_filename}, line {top.f_lineno}"
                    return simulator.episodes, simulator.place(), line
        return None


def before_fork() -> None:
    """Stops the timer. A child lacks its thread, and would wait for that thread for ever."""
    AT_WORK.acquire()
    if Watchdog.latest and Watchdog.latest.is_alive():
        faulthandler.cancel_dump_traceback_later()


if sys.platform != "win32":
    os.register_at_fork(
        before=before_fork, after_in_parent=AT_WORK.release, after_in_child=AT_WORK.release
    )
