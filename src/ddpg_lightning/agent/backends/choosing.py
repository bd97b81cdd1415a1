"""Choose the form of the inner loop."""

import logging

from ddpg_lightning.agent.inner_loop import InnerLoop, TorchLoop
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError

log = logging.getLogger(__name__)


def obstacle_to_fusing(config: Config, on_cpu: bool) -> str | None:
    if not on_cpu:
        return "it runs only on the CPU"
    if config.network.shared:
        return "network.shared is on"
    for key, name in [
        ("network.actor", config.network.actor.name),
        ("network.critic", config.network.critic.name),
        ("loss", config.loss.name),
    ]:
        if ":" in name:
            return f"{key}.name is your own, {name}"
    return "loss.learn_weights is on" if config.loss.learn_weights else None


def choose_backend(config: Config, on_cpu: bool) -> str:
    obstacle = obstacle_to_fusing(config, on_cpu)
    if config.backend == "torch" or obstacle is None:
        return "torch" if config.backend == "torch" else "fused"
    if config.backend == "fused":
        raise InputError(f"backend=fused cannot be used: {obstacle}. Set backend=auto or torch.")
    log.warning("Using the torch back end, not the fused one: %s.", obstacle)
    return "torch"


def build_inner_loop(config: Config, backend: str) -> InnerLoop:
    if backend == "torch":
        return TorchLoop(config)
    from ddpg_lightning.agent.backends.fused.loop import (
        FusedLoop,  # Numba takes time and memory to import
    )

    loop = FusedLoop(config)
    loop.warm_up()
    return loop
