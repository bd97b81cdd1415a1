"""Where the fused back end applies."""

import functools
import logging

from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.operations import Actor, Operation, numpy_actor

log = logging.getLogger(__name__)


@functools.cache
def can_compile() -> bool:
    import numba  # it takes time and memory to import

    return not numba.config.DISABLE_JIT


def choose_backend(asked: str, obstacle: str | None) -> str:
    """`obstacle` is what the fused one lacks for this agent, if anything."""
    if asked == "torch":
        return asked
    obstacle = obstacle or (None if can_compile() else "NUMBA_DISABLE_JIT is set")
    if obstacle is None:
        return "fused"
    if asked == "fused":
        raise InputError(f"backend=fused cannot be used: {obstacle}. Set backend=auto or torch.")
    log.warning("Using the torch back end, not the fused one: %s.", obstacle)
    return "torch"


def quickest_actor(operations: list[Operation]) -> Actor:
    """For one observation at a time, on either back end."""
    if not can_compile():
        return numpy_actor(operations)
    from ddpg_lightning.agent.backends.fused.acting import CompiledActor

    return CompiledActor(operations)
