"""Names the keys that IntelAC's module does not read."""

import logging
from collections.abc import Iterable

log = logging.getLogger(__name__)

UNUSED_KEYS = (
    *("network.layer_norm", "network.actor.", "network.critic.", "critics.count"),
    *("actor.learning_rate", "actor.every", "actor.ascends", "actor.loss."),
    *("critics.activation", "critics.embedding", "critics.bins", "replay.priority"),
    *("target.name", "target.args", "target.compression", "ema.", "loss."),
    *("dynamics.", "noise.entropy"),
)


def warn_of_keys_that_intel_ac_ignores(keys: Iterable[str]) -> None:
    if unused := [key for key in keys if key.startswith(UNUSED_KEYS)]:
        log.warning("With network.shared, these have no effect: %s.", ", ".join(unused))
