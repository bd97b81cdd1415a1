"""`init_from`: a new run that starts from another's saved policy, and its critics if it has any."""

import json
import logging
from typing import Any

import numpy as np

from ddpg_lightning.agent.actor_operations import copy_weights
from ddpg_lightning.agent.base import Agent
from ddpg_lightning.config.loading import (
    config_from_dict,
    differing_keys,
    load_config,
    preset_of,
    value_at,
)
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.file import load_policy
from ddpg_lightning.policy.memory import Memory
from ddpg_lightning.policy.operations import unchain
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import read_checkpoint, read_whole_checkpoint
from ddpg_lightning.storage.migration import RUN_KEY
from ddpg_lightning.storage.run_folder import files_to_start_from
from ddpg_lightning.text import shell_command
from ddpg_lightning.training.usefulness import try_policy

# These decide what the weights mean.
MUST_AGREE = ("effort", "network.", "critics.", "policy.stack", "scaling.")
MAY_DIFFER = ("scaling.reward_min", "scaling.reward_max", "critics.learning_rate")
KIND_OF_CRITICS = ("critics.activation", "critics.embedding", "critics.bins")
# A policy file does not say on how many observations its scaling rests.
ASSUMED_OBSERVATIONS = 20_000
MOST_REWARD_RATIO = 100

log = logging.getLogger(__name__)


def with_saved_critics(config: Config) -> Config:
    """Where the config leaves the kind of critics to the preset, the other run's is kept."""
    _, file = files_to_start_from(str(config.init_from))
    if not (file and (text := read_checkpoint(file).get("config"))):
        return config
    saved, preset = config_from_dict(parse_yaml(text, str(file))), preset_of(config)
    keys = [key for key in KIND_OF_CRITICS if value_at(config, key) == value_at(preset, key)]
    return load_config(config, {key: value_at(saved, key) for key in keys})


def start_from(source: str, agent: Agent, config: Config) -> None:
    policy_file, checkpoint_file = files_to_start_from(source)
    policy, simulator, scaling = (
        load_policy(policy_file),
        agent.dataset.simulator,
        agent.dataset.scaling,
    )
    if misfit := policy.misfit(simulator.observations, simulator.actions):
        raise InputError(f"init_from: that policy's {misfit} in {config.env.id}")
    refuse_other_memory(policy, agent.dataset.memory)
    agent.dataset.memory.integral_bounds[:] = policy.memory.integral_bounds
    reward_size = try_policy(policy, agent.dataset.pool)
    if checkpoint_file:
        checkpoint = read_whole_checkpoint(checkpoint_file)
        if text := checkpoint[RUN_KEY].get("config"):
            refuse_other_networks(config_from_dict(parse_yaml(text, source)), config)
        if has_other_rewards(
            state := checkpoint[RUN_KEY]["experience"]["scaling"], reward_size, config
        ):
            log.warning(
                "init_from: the rewards are of quite another size here, so the critics start anew."
            )
        else:
            load_networks(agent, checkpoint["state_dict"])
            scaling.load_state_dict(state)
    (centre, scale), operations = policy.operations[0].arrays, unchain(policy.operations)
    is_scaled = bool(centre.any() or (scale != 1).any())
    if is_scaled != config.scaling.observations or not all(
        copy_weights(operations, agent.actor_operations(target)) for target in (False, True)
    ):
        raise InputError(f"init_from: that policy's actor needs {settings_of(policy, is_scaled)}.")
    if is_scaled:
        scaling.adopt(centre, scale, scaling.count or ASSUMED_OBSERVATIONS)


def has_other_rewards(scaling: dict[str, Any], size: float | None, config: Config) -> bool:
    """The other run's statistics would take very long to forget."""
    before = scaling["total_reward_size"] / max(1, scaling.get("reward_count", scaling["count"]))
    if not (size and before):
        return False
    return (
        not 1 / MOST_REWARD_RATIO < size * config.policy.action_repeat / before < MOST_REWARD_RATIO
    )


def refuse_other_memory(policy: Policy, memory: Memory) -> None:
    theirs = policy.memory
    is_same = theirs.sees_action == memory.sees_action and np.array_equal(
        theirs.pairs, memory.pairs
    )
    if not is_same or (theirs.moves is None) != (memory.moves is None):
        keys = {
            f"policy.{name}": getattr(policy.pace, name)
            for name in ("past_actions", "max_move", "track")
        }
        raise InputError(f"init_from: that policy's actor needs {typed(keys)}.")


def settings_of(policy: Policy, is_scaled: bool) -> str:
    kinds = {operation.kind for operation in policy.operations}
    if not kinds <= {"affine", "linear", "layer_norm", "relu", "tanh"}:
        return "the network.* keys that it was trained with"
    widths = [len(each.arrays[1]) for each in policy.operations if each.kind == "linear"]
    values = {"network.hidden": widths[:-1], "network.layer_norm": "layer_norm" in kinds}
    return typed(values | {"policy.stack": policy.pace.stack, "scaling.observations": is_scaled})


def typed(values: dict[str, Any]) -> str:
    return shell_command(*(f"{key}={json.dumps(value)}" for key, value in values.items()))


def refuse_other_networks(saved: Config, config: Config) -> None:
    keys = [key for key in differing_keys(saved, config) if key.startswith(MUST_AGREE)]
    if values := {key: value_at(saved, key) for key in keys if key not in MAY_DIFFER}:
        raise InputError(f"init_from: that run's networks need {typed(values)}. Set the same.")


def load_networks(agent: Agent, weights: dict[str, Any]) -> None:
    """An EMA that the other run lacked starts from its target critics."""
    for name, network in agent.named_children():
        is_missing = not any(key.startswith(f"{name}.") for key in weights)
        prefix = "target_critics." if name == "ema_critics" and is_missing else f"{name}."
        # Cost critics start anew, since the bounds may be others.
        if name.endswith(("actor", "critics", "network", "encoder")) and "cost" not in name:
            own = {key: value for key, value in weights.items() if key.startswith(prefix)}
            try:
                network.load_state_dict({key.removeprefix(prefix): own[key] for key in own})
            except RuntimeError as error:
                problem = " ".join(str(error).split())
                raise InputError(f"init_from: that run's {name} does not fit. {problem}") from None
