"""Turns SIGINT and SIGTERM into a stop at the end of the epoch."""

import os
import signal
import threading
import time
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.errors import Interrupted

EPISODE_SECONDS, GRACE_SECONDS = 5, 10


class GracefulStop(pl.Callback):
    """Stops at the end of the epoch after a signal.

    An epoch that is slow to end is left between two steps.
    A second signal, or a step that outlasts the grace, raises Interrupted on the spot.
    """

    def __init__(self, announces: bool) -> None:
        self.announces = announces
        self.received: int | None = None
        self.timer = threading.Timer(GRACE_SECONDS, self.signal_again)
        self.timer.daemon = True

    def on_train_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        # These replace Lightning's handlers. It puts back the original ones when fit ends.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self.handle)
            signal.signal(signal.SIGTERM, self.handle)

    def handle(self, number: int, frame: Any) -> None:
        if self.received is not None:
            raise Interrupted(self.received)
        self.received, self.received_at = number, time.monotonic()
        self.timer.start()
        if self.announces:
            # Not print, which this handler may have interrupted.
            os.write(2, b"\nSaving and stopping. Signal again to stop at once.\n")

    def signal_again(self) -> None:
        assert self.received is not None
        if os.name == "posix":  # aimed at the main thread, so that it wakes from a blocking call
            signal.pthread_kill(threading.main_thread().ident or 0, self.received)
        else:
            signal.raise_signal(self.received)

    def on_tick(self, trainer: pl.Trainer, agent: Agent) -> None:
        if self.received is not None and time.monotonic() - self.received_at >= EPISODE_SECONDS:
            self.timer.cancel()
            raise Interrupted(self.received, f"Stopped by {signal.Signals(self.received).name}.")

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        if self.received is not None:
            self.timer.cancel()
            trainer.should_stop = True

    def on_exception(self, trainer: pl.Trainer, agent: Agent, exception: BaseException) -> None:
        self.timer.cancel()

    def on_fit_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        self.timer.cancel()
