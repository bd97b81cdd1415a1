"""Refuse keys that are each valid, but not together."""

import operator
from collections.abc import Iterator

from ddpg_lightning.config.fitted import plant_conflicts
from ddpg_lightning.config.guard_rules import has_fallback
from ddpg_lightning.config.plugins import GIVEN
from ddpg_lightning.config.schema import Config


def rules_out_bins(config: Config) -> bool:
    return config.loss.name in ("huber", "consensus") or bool(config.target.compression)


def conflicts(config: Config) -> Iterator[str]:
    """Yields a message for each combination of keys that cannot work."""
    env, network, scaling = config.env, config.network, config.scaling
    if not env.id:
        yield "env.id is not set. Name an environment, as in env.id=Pendulum-v1, or pass --config."
    yield from plant_conflicts(config)
    if config.loss.learn_weights and config.loss.name != "consensus":
        yield "loss.learn_weights needs loss.name=consensus, the loss that has weights"
    if config.critics.bins and rules_out_bins(config):
        yield "critics.bins has a loss of its own. With this loss or compression, set it to null."
    if config.dynamics.horizon and config.target.compression:
        yield "dynamics.horizon adds up real rewards, so it takes no target.compression"
    if config.noise.entropy is not None and not (
        config.noise.name == "gaussian" and config.noise.sigma
    ):
        yield "noise.entropy learns the size of the noise. Leave out noise.name and noise.sigma."
    if config.stop.threshold == "baseline" and config.baseline is None:
        yield "stop.threshold=baseline needs one. Set baseline=module:callable."
    if network.shared and config.require:
        yield "require has no cost critics for network.shared. Use algorithm=robust."
    if network.shared and (config.imitate or config.data.files):
        yield "network.shared cannot learn from imitate or data. Use algorithm=robust."
    if network.shared and len(set(network.hidden)) != 1:
        yield "network.shared has one width. Give it as in network.hidden=[256]."
    if config.imitate and config.init_from:
        yield "imitate and init_from would each give the first actor. Set one to null."
    if config.policy.max_move and any(each["name"] == "Residual" for each in env.wrappers):
        yield (
            "under Residual, policy.max_move could limit only the correction, and not the "
            "actuator. Use require.movement.max, which measures the whole action."
        )
    if config.policy.max_move and has_fallback(config.policy.guard):
        yield (
            "policy.max_move cannot limit the moves to and from the guard's fallback. "
            "Use require.movement.max, or rules that limit the action."
        )
    if env.single_instance and (config.evaluation.env.kwargs or config.evaluation.video):
        yield (
            "evaluation.env.kwargs and evaluation.video each need a second instance, which "
            "env.single_instance forbids"
        )
    if env.timeout_seconds and not env.workers:
        yield "env.timeout_seconds needs env.workers=1 or more: only a process can be stopped"
    if config.backend == "fused" and config.accelerator not in ("cpu", "auto"):
        yield "backend=fused runs only on the CPU. Set backend=auto or torch."
    if scaling.reward_size and scaling.reward_span:
        yield "scaling.reward_size and scaling.reward_span both scale the reward. Set one to null."
    lowest, highest = scaling.reward_min, scaling.reward_max
    if lowest is not None and highest is not None and lowest >= highest:
        yield f"scaling.reward_min must be below {highest:g}, scaling.reward_max"
    for key, part in zip(GIVEN, operator.attrgetter(*GIVEN)(config), strict=True):
        if part.args and ":" not in part.name:
            yield f"{key}.args is for your own class. Set {key}.name=module:Name, not {part.name}."
