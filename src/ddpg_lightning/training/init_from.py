"""`init_from`: a new run that starts from another's saved policy, and its critics if it has any."""

import json
import logging
from typing import Any

import numpy as np

from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.reward_size import RewardSizeCheck
from ddpg_lightning.config.guard_rules import rule_text
from ddpg_lightning.config.loading import (
    differing_keys,
    load_config,
    preset_of,
    value_at,
)
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.policy.operations import unchain
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.storage.checkpoint import read_whole_checkpoint
from ddpg_lightning.storage.migration import RUN_KEY
from ddpg_lightning.storage.run_folder import files_to_start_from
from ddpg_lightning.text import one_line, shell_command
from ddpg_lightning.training.saved_critics import saved_config

log = logging.getLogger(__name__)

# These decide what the weights mean.
MUST_AGREE = ("effort", "network.", "critics.", "scaling.")
MAY_DIFFER = ("scaling.reward_min", "scaling.reward_max", "critics.learning_rate")
KIND_OF_CRITICS = ("critics.activation", "critics.embedding", "critics.bins")
# A policy file does not say on how many observations its scaling rests.
ASSUMED_OBSERVATIONS = 20_000
CARRIED = ("actor", "critics", "network", "encoder", "predictor")  # the ends of their names
# The last three are IntelAC's.
ACTORS = ("actor", "target_actor", "network", "target_network", "average")


def with_saved_critics(config: Config) -> Config:
    """Returns the config with the other run's kind of critics, unless the user chose one."""
    _, file = files_to_start_from(str(config.init_from))
    if not (file and (checkpoint := read_whole_checkpoint(file))[RUN_KEY].get("config")):
        return config
    saved, preset = saved_config(checkpoint, str(file)), preset_of(config)
    keys = [key for key in KIND_OF_CRITICS if value_at(config, key) == value_at(preset, key)]
    return load_config(config, {key: value_at(saved, key) for key in keys})


def start_from(source: str, agent: Agent, config: Config) -> RewardSizeCheck:
    """Load the other run's networks and scaling into a new agent. It plays no episode."""
    policy_file, checkpoint_file = files_to_start_from(source)
    policy, dataset, check = read_policy(policy_file), agent.dataset, RewardSizeCheck()
    scaling, simulator = dataset.scaling, dataset.collector.simulator
    if misfit := policy.misfit(simulator.observations, simulator.actions):
        raise InputError(f"init_from: that policy's {misfit} in {config.env.id}")
    if policy.observations.mask_size != simulator.observations.mask_size:
        raise InputError(
            f"init_from: that policy was trained {'with an' if policy.mask else 'with no'} action "
            f"mask. Set env.action_masks={str(bool(policy.mask)).lower()}."
        )
    refuse_other_meaning(policy, dataset.collector.memory, config)
    for rule in policy.config.guard:
        if rule not in config.policy.guard:
            log.warning(
                "init_from: policy.guard lacks that run's rule: %s.", one_line(rule_text(rule))
            )
    dataset.collector.memory.integral_bounds[:] = policy.memory.integral_bounds
    if checkpoint_file:
        checkpoint = read_whole_checkpoint(checkpoint_file)
        if checkpoint[RUN_KEY].get("config"):
            refuse_other_networks(saved_config(checkpoint, source), config)
        load_actor(policy, agent, config)
        scaling.load_state_dict(checkpoint[RUN_KEY]["experience"]["scaling"])
        if dataset.gamma == 1:  # no other zero has a finite return
            scaling.reward_zero = 0.0
        check.remember(agent)
        load_networks(agent, checkpoint["state_dict"])
    load_actor(policy, agent, config)  # in place of the checkpoint's, which is the latest
    if config.scaling.observations:
        centre, scale = map(dataset.store.replay.layout.numbers, policy.operations[0].arrays)
        scaling.adopt(centre, scale, scaling.count or ASSUMED_OBSERVATIONS)
    # For the policy file, should the starting policy stay the best.
    if policy.seen and policy.observations.numbers:
        low, high = (each[-len(policy.seen.low) :] for each in (scaling.low, scaling.high))
        low[:], high[:] = np.minimum(low, policy.seen.low), np.maximum(high, policy.seen.high)
    return check


def load_actor(policy: Policy, agent: Agent, config: Config) -> None:
    (centre, scale), operations = policy.operations[0].arrays, unchain(policy.operations)
    operations, is_scaled = agent.load_encoder(operations), bool(centre.any() or (scale != 1).any())
    is_scaled |= config.scaling.observations and not len(agent.dataset.scaling.mean)
    actors = [network for name, network in agent.named_children() if name in ACTORS]
    reader = ActorReader(actors[0], agent.dataset.input_size)
    if is_scaled != config.scaling.observations or not all(
        reader.load(operations, actor) for actor in actors
    ):
        raise InputError(f"init_from: that policy's actor needs {settings_of(policy, is_scaled)}.")


def refuse_other_meaning(policy: Policy, memory: PolicyMemory, config: Config) -> None:
    """Refuses settings under which the same weights would act otherwise."""
    theirs = policy.memory
    # Moves, integrals and stacked frames all go by decisions, so their interval matters.
    is_timed = theirs.config.max_move or theirs.config.track or theirs.config.stack > 1
    agreements = {
        "action_repeat": not is_timed or theirs.config.action_repeat == memory.config.action_repeat,
        "stack": theirs.config.stack == memory.config.stack,
        "past_actions": theirs.sees_action == memory.sees_action,
        "max_move": np.array_equal(theirs.moves, memory.moves),  # type: ignore[arg-type]
        "track": np.array_equal(theirs.pairs, memory.pairs),
    }
    if differing := [name for name, agrees in agreements.items() if not agrees]:
        values = {f"policy.{name}": getattr(theirs.config, name) for name in differing}
        raise InputError(f"init_from: that policy's actor needs {typed(values)}.")
    was_correction, is_correction = (
        any(wrapper["name"] == "Residual" for wrapper in env.wrappers)
        for env in (policy.env, config.env)
    )
    if was_correction != is_correction:
        raise InputError(
            f"init_from: that policy's action is {'a' if was_correction else 'no'} correction to a "
            f"controller, so env.wrappers must {'' if was_correction else 'not '}have Residual."
        )


def settings_of(policy: Policy, is_scaled: bool) -> str:
    kinds = {operation.kind for operation in policy.operations}
    if not kinds <= {"affine", "linear", "layer_norm", "relu", "tanh"}:
        return "the network.* keys that it was trained with"
    widths = [len(each.arrays[1]) for each in policy.operations if each.kind == "linear"]
    values = {"network.hidden": widths[:-1], "network.layer_norm": "layer_norm" in kinds}
    return typed(values | {"scaling.observations": is_scaled})


def typed(values: dict[str, Any]) -> str:
    return shell_command(*(f"{key}={json.dumps(value)}" for key, value in values.items()))


def refuse_other_networks(saved: Config, config: Config) -> None:
    keys = [key for key in differing_keys(saved, config) if key.startswith(MUST_AGREE)]
    if values := {key: value_at(saved, key) for key in keys if key not in MAY_DIFFER}:
        raise InputError(f"init_from: that run's networks need {typed(values)}. Set the same.")


def load_networks(agent: Agent, weights: dict[str, Any]) -> None:
    """Loads the weights. EMA critics that the other run lacked start from its target critics."""
    for name, network in agent.named_children():
        is_missing = not any(key.startswith(f"{name}.") for key in weights)
        prefix = "target_critics." if name == "ema_critics" and is_missing else f"{name}."
        # Cost critics start anew, since the bounds may be others.
        if name.endswith(CARRIED) and "cost" not in name:
            own = {key: value for key, value in weights.items() if key.startswith(prefix)}
            try:
                network.load_state_dict({key.removeprefix(prefix): own[key] for key in own})
            except RuntimeError as error:
                problem = " ".join(str(error).split())
                raise InputError(f"init_from: that run's {name} does not fit. {problem}") from None
