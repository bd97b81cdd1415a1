"""For `env.real`: the configs under which new policies are trained on the model."""

import contextlib
import copy
import dataclasses
import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ddpg_lightning.config.checks import KEYS
from ddpg_lightning.config.fitted import FITTED_PLANT, ON_A_MODEL
from ddpg_lightning.config.loading import load_config, preset_of, value_at
from ddpg_lightning.config.schema import Config, DataConfig, EnvConfig, StopConfig
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.plant.plant import REWARD
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.storage.run_folder import RunFolder, files_to_start_from
from ddpg_lightning.text import one_line
from ddpg_lightning.training.fit import prepared
from ddpg_lightning.training.init_from import MUST_AGREE

MODEL_STEPS = 12_000
INHERITED = (*MUST_AGREE, "policy.", "target.n_step", "env.names", "env.action_names")


def inheriting(config: Config, source: str) -> Config:
    """Takes from that policy what the config leaves to the preset. Its guard's rules all stay."""
    policy, folder = read_policy(files_to_start_from(source)[0]), RunFolder(source)
    refuse_other_names(policy.env, config.env)
    preset = preset_of(config)
    theirs = dataclasses.replace(preset, env=policy.env, policy=policy.config)
    theirs = load_config(folder.config) if os.path.isfile(folder.config) else theirs
    values = {
        key: value_at(theirs, key)
        for key in KEYS
        if key.startswith(INHERITED) and value_at(config, key) == value_at(preset, key)
    }
    rules = [
        *policy.config.guard,
        *(x for x in config.policy.guard if x not in policy.config.guard),
    ]
    return load_config(
        config, values | {"policy.guard": rules, "baseline": config.baseline or theirs.baseline}
    )


def refuse_other_names(theirs: EnvConfig, ours: EnvConfig) -> None:
    """Refuses a policy whose components are named or ordered differently. Unnamed ones match."""
    for key in "names", "action_names":
        old, new = getattr(theirs, key), getattr(ours, key)
        is_renamed = any(a and b and a != b for a, b in zip(old, new, strict=False))
        if is_renamed or any(
            old.index(name) != new.index(name) for name in {*old} & {*new} if name
        ):
            raise InputError(
                f"the starting policy has env.{key}={one_line(str(old))}, and the equipment has "
                f"{one_line(str(new))}. Give the same names in the same order."
            )


def on_model(config: Config, start: Path | None = None) -> Config:
    """Returns the config that trains a candidate on the model.

    The learner's keys stay. `start` is an earlier candidate's run, to carry on from.
    """
    own, noise, usual = config.env, config.noise, preset_of(config).noise
    env = EnvConfig(
        FITTED_PLANT, names=own.names, action_names=own.action_names, metrics=own.metrics
    )
    config = dataclasses.replace(
        config,
        env=env,
        data=DataConfig(reward=config.data.reward),
        stop=StopConfig(threshold=None, max_steps=MODEL_STEPS),
        logger=[],
    )
    values: dict[str, Any] = {key: each for key, each in ON_A_MODEL.items() if key != "env"}
    values |= {"noise.sigma": usual.sigma, "noise.entropy": noise.entropy}
    # `noise.sigma` is the equipment's, and must not turn off the learned noise on the model.
    if noise.entropy is None and noise.name == "gaussian" and noise.sigma != usual.sigma:
        values["noise.entropy"] = usual.entropy
    if start is None:
        return load_config(config, values)
    return inheriting(
        load_config(config, values | {"init_from": start, "imitate": None}), str(start)
    )


class StandIn(gymnasium.Env):
    """A dummy environment with the equipment's spaces, whose state never changes."""

    def __init__(self, simulator: Simulator) -> None:
        self.observation_space = simulator.observations.space
        self.action_space = simulator.actions.space
        self.seen = np.zeros(simulator.observations.size)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        return gymnasium.spaces.unflatten(self.observation_space, self.seen), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self.reset()[0], 0.0, False, True, {}


class WatchedInfo(dict):
    """Notes the keys that were asked for in vain."""

    def __init__(self, keys: list[str]) -> None:
        super().__init__(dict.fromkeys(keys, 1.0))
        self.lacking: list[Any] = []

    def __missing__(self, key: Any) -> float:
        self.lacking.append(key)
        return 1.0

    def __contains__(self, key: Any) -> bool:
        return self[key] is not None

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]


def rehearse_metrics(config: Config, simulator: Simulator) -> None:
    """Refuses a function that asks `info` for a key which the model will not give."""
    seen, actions = simulator.observations, simulator.actions
    keys = [*seen.labels(config.env.names), *simulator.action_labels, *simulator.metrics.keys]
    observation = gymnasium.spaces.unflatten(seen.space, np.ones(seen.size))
    for name, function in simulator.metrics.functions.items():
        info = WatchedInfo(keys + [REWARD] * (not config.data.reward))
        # These values are made up, so any other error shows nothing.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            function(copy.deepcopy(observation), actions.best(np.zeros(actions.size)), info)
        for key in info.lacking:
            raise InputError(
                f"env.metrics.{name} reads info[{key!r}], which the model will not give. To have "
                f"it logged and modelled, add env.metrics.{one_line(str(key))}=mean."
            )


def rehearse(config: Config, simulator: Simulator) -> None:
    """Builds a candidate's run on a stand-in, so that a mistake in the config costs no step."""
    stand_in = {"env.id": lambda: StandIn(simulator), "env.metrics": {}, "require": {}}
    with prepared(load_config(on_model(config), stand_in)):
        pass
