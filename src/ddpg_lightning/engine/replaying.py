"""What the engines that record share: they drop stale recordings, and fall back to eager torch."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.objective import Forward
from ddpg_lightning.engine.observed import Observed
from ddpg_lightning.errors import InputError

log = logging.getLogger(__name__)

# Recording costs as much as this many eager updates, so one that lasts fewer does not pay.
LEAST_USEFUL_UPDATES, MOST_WASTED_RECORDINGS = 100, 3
Key = tuple[Forward, int]  # a step, and which of its functions
Kind = TypeVar("Kind", bound=Observed)


def keys_of(steps: Sequence[Forward]) -> list[Key]:
    return [(step, index) for step in steps for index in range(len(step.functions))]


class ReplayingEngine(EagerEngine, Generic[Kind]):
    """A step that cannot be recorded runs eagerly, or if `is_strict` raises."""

    def __init__(self, block_size: int, is_strict: bool = False) -> None:
        super().__init__(block_size)
        self.is_strict = is_strict
        self.recorded: dict[Key, Kind] = {}
        self.eager: set[Forward] = set()
        self.wasted: Counter[Key] = Counter()

    @property
    def backend(self) -> str:
        return "mixed" if self.eager else self.name

    def drop_stale(self, steps: Sequence[Forward], done: int) -> bool:
        """Returns whether it dropped any."""
        before = len(self.recorded)
        for key in keys_of(steps):
            if key in self.recorded and (cause := self.recorded[key].staleness()):
                is_wasted = done - self.recorded.pop(key).made_at < LEAST_USEFUL_UPDATES
                self.wasted[key] = (self.wasted[key] + 1) * is_wasted
                if self.wasted[key] >= MOST_WASTED_RECORDINGS:
                    self.give_up(key[0], cause)
        return len(self.recorded) < before

    @contextlib.contextmanager
    def recording(self, step: Forward) -> Iterator[None]:
        """Gives up on the step if the body fails."""
        try:
            yield
        except Unrecordable as refusal:
            self.give_up(step, refusal)
        except Exception as error:  # the function itself has run, so this is the recording's fault
            self.give_up(step, Unrecordable(f"could not be recorded ({error!r})"))

    def give_up(self, step: Forward, refusal: Unrecordable) -> None:
        cause = f"{refusal.line or 'it'} {refusal.reason}"
        if self.is_strict:
            raise InputError(f"backend=fused cannot run '{step.name}': {cause}. Set backend=auto.")
        log.warning(
            "The update's step '%s' runs in eager torch, which is slower: %s.", step.name, cause
        )
        self.eager.add(step)
        self.recorded = {key: each for key, each in self.recorded.items() if key[0] is not step}
