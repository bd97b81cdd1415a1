"""Finds the player that `baseline` names."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from ddpg_lightning.config.forms import names_code
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.wrapping import modules_named, unshared_names
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer, RandomPlayer
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.policy.withheld import withheld_keys
from ddpg_lightning.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


def baseline_player(
    name: str, env: EnvConfig, trained_with: list[Any] | None = None, key: str = "baseline"
) -> Player:
    """Another run plays `env` through its own wrappers, unless ours are held out of training."""
    if name == "random":
        return RandomPlayer(env)
    if is_missing(name):
        raise InputError(
            f"{key}: '{name}' is no run folder or policy file, seen from here. It may also be "
            f"module:callable, or random. If it has moved, pass {key}=PATH. Except on resuming, "
            f"{key}=null leaves out one that a config names."
        )
    if not os.path.exists(path := Path(name).expanduser()):
        return ControllerPlayer(env, ControllerMaker(name, key))
    policy, folder = read_policy(path), RunFolder(path)
    if folder.config.is_file():
        wrappers = load_config(folder.config).env.wrappers
    elif named := modules_named(wrappers := policy.env.wrappers):
        raise InputError(
            f"{key}: {path} was trained with {named[0]}, and a bare file may not import code. "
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
    return PolicyPlayer(dataclasses.replace(env, wrappers=wrappers), policy, "the baseline")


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
