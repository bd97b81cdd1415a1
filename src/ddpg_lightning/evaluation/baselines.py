"""Finds the player that `baseline` names."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from ddpg_lightning.config.forms import names_code
from ddpg_lightning.config.guard_rules import has_fallback
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.wrapping import modules_named, unshared_names
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.guarding import NO_FALLBACK, Fallback, Guarding, no_correction
from ddpg_lightning.evaluation.players import (
    Act,
    ControllerPlayer,
    Player,
    PolicyPlayer,
    RandomPlayer,
)
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.policy.withheld import withheld_keys
from ddpg_lightning.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


def baseline_player(
    name: str, env: EnvConfig, trained_with: list[Any] | None = None, key: str = "baseline"
) -> Player:
    """Returns the player that `baseline` names.

    Another run plays `env` through its own wrappers, unless ours are held out of training.
    """
    if name == "random":
        return RandomPlayer(env)
    if is_missing(name):
        raise InputError(
            f"{key}: '{name}' is not a run folder or policy file. It may also be "
            f"module:callable, or random. If it has moved, pass {key}=PATH. Except on resuming, "
            f"{key}=null leaves out one that a config names."
        )
    if not os.path.exists(path := Path(name).expanduser()):
        return ControllerPlayer(env, ControllerMaker(name, key))
    policy, folder, its_baseline = read_policy(path), RunFolder(path), None
    if folder.config.is_file():
        wrappers, its_baseline = (
            (config := load_config(folder.config)).env.wrappers,
            config.baseline,
        )
    elif named := modules_named(wrappers := policy.env.wrappers):
        raise InputError(
            f"{key}: {path} was trained with {named[0]}, and a policy file may not import code. "
            "Name its run folder."
        )
    elif keys := withheld_keys(EnvConfig(wrappers=wrappers)):
        raise InputError(
            f"{key}: {path} was trained with {keys[0]}, whose value a policy file does not hold. "
            "Name its run folder."
        )
    if trained_with is not None and trained_with != env.wrappers:
        if wrappers != trained_with:
            raise InputError(
                "evaluation.env.wrappers cannot take the place of the baseline's, since it was "
                "trained with other env.wrappers"
            )
        wrappers = env.wrappers
    if env.id and key == "baseline":  # a study's check of the name alone has no environment
        warn_of_other_wrappers(env.wrappers, wrappers)
    env = dataclasses.replace(env, wrappers=wrappers)
    fallback = fallback_for(policy.config, env, its_baseline)
    return PolicyPlayer(env, policy, "the baseline", fallback=fallback)


def guarding_for(config: PolicyConfig, env: EnvConfig, baseline: str | None) -> Guarding | None:
    fallback = fallback_for(config, env, baseline)
    return Guarding(config.guard, env.names, env.action_names, fallback) if config.guard else None


def fallback_for(config: PolicyConfig, env: EnvConfig, baseline: str | None) -> Fallback | None:
    """Returns the controller that acts when the guard falls back, if a rule can do so."""
    if not has_fallback(config.guard):
        return None
    for wrapper in env.wrappers:
        if wrapper["name"] == "Residual":
            if baseline not in (None, controller := wrapper["args"].get("controller")):
                raise InputError(
                    "under Residual, the fallback of policy.guard drops the correction. Set "
                    f"baseline={controller}, which is what then plays."
                )
            return Fallback(no_correction)
    if baseline is None or baseline == "random":
        raise InputError(NO_FALLBACK)
    player = baseline_player(baseline, env)
    if not isinstance(player, PolicyPlayer):
        return Fallback(player.begin, is_controller=True)
    if player.env.wrappers != env.wrappers:
        raise InputError("baseline: to be the guard's fallback, that run needs our env.wrappers")

    def begin(simulator: Simulator, seed: int) -> Act:
        if misfit := player.policy.misfit(simulator.observations, simulator.actions):
            raise InputError(f"the baseline's {misfit} in {env.id}")
        return player.begin(simulator, seed)

    return Fallback(begin)


def is_missing(baseline: str) -> bool:
    """Whether it can only be a path, and nothing is there."""
    is_code = baseline == "random" or names_code(baseline) or ".py:" in baseline
    return not is_code and not os.path.exists(Path(baseline).expanduser())


def warn_of_other_wrappers(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> None:
    if names := [name for name in unshared_names(ours, theirs) if name != "Residual"]:
        log.warning(
            "The agent and the baseline differ in env.wrappers: %s. If that changes the reward or "
            "the task, their returns do not compare.",
            ", ".join(names),
        )
