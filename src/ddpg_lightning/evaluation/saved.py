"""Opens a saved policy with the environment that it is to play."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ddpg_lightning.config.bounds import Bound, bounds_of
from ddpg_lightning.config.fitted import FITTED_PLANT, learns_from_logs
from ddpg_lightning.config.forms import BUILT_IN, BUILT_IN_METRICS
from ddpg_lightning.config.loading import load_config, override_items
from ddpg_lightning.config.plugins import PASSED
from ddpg_lightning.config.schema import Config, EnvConfig
from ddpg_lightning.envs.metrics import functions_of
from ddpg_lightning.envs.spaces.names import refuse_swapped_names
from ddpg_lightning.envs.wrapping import modules_named
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import fallback_for
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.policy.file import read_policy
from ddpg_lightning.policy.withheld import withheld_keys
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import shell_command

# What belongs to one environment, and means nothing to another.
OF_ONE_ENVIRONMENT = [
    "env.kwargs={}",
    "env.reset_options={}",
    "env.max_episode_steps=null",
    "env.randomize={}",
    "env.deterministic=false",
    "env.real=false",
]


class Saved(NamedTuple):
    player: PolicyPlayer
    baseline: str | None  # the one that its run names
    new_metrics: list[str]  # those that no run has found in `info`
    bounds: list[Bound]
    fallback: str | None  # who plays where its guard asks for that


def open_saved(source: Path, env_id: str | None = None, overrides: Sequence[str] = ()) -> Saved:
    """Opens a saved policy, with its own environment or another."""
    policy, folder = read_policy(source), RunFolder(source)
    has_config = folder.config.is_file()
    saved = load_config(folder.config) if has_config else Config(env=policy.env)
    if saved.env.max_episode_steps == "auto":
        saved.env.max_episode_steps = policy.env.max_episode_steps
    config = Config(env=saved.env, baseline=saved.baseline, require=saved.require)
    typed = [key for key, _ in override_items(overrides)]
    if saved.env.real and folder.plant.exists() and env_id is None and "env.real" not in typed:
        config = load_config(config, [f"env.id={FITTED_PLANT}", *OF_ONE_ENVIRONMENT])
    if env_id is not None and env_id != saved.env.id:
        dropped = [] if saved.env.id.startswith(PASSED) else OF_ONE_ENVIRONMENT
        config = load_config(config, [f"env.id={env_id}", *dropped])

    config = load_config(config, overrides)
    if others := [
        key for key in typed if key.partition(".")[0] not in ("env", "baseline", "require")
    ]:
        raise InputError(
            f"{others[0]} does not apply here. evaluate takes only env.*, baseline and require."
        )
    if not has_config:
        refuse_withheld(folder.path, config.env)
        refuse_importing(folder.path, config.env, typed if env_id is None else [*typed, "env.id"])
    if any(key.startswith("env.names") for key in typed):
        policy.observations.labels(config.env.names)
    if any(key.startswith("env.action_names") for key in typed):
        policy.actions.labels(config.env.action_names)
    if any(key.startswith(("env.names", "env.action_names")) for key in typed):
        refuse_swapped_names(config.env, policy.observations, policy.actions)
    if has_config and learns_from_logs(config):
        config.env.kwargs["run"] = str(folder.path)
    is_same_task = config.env.id in (saved.env.id, FITTED_PLANT)
    new = [name for name in config.env.metrics if not (is_same_task and name in saved.env.metrics)]
    config.env.metrics |= {
        name: BUILT_IN for name in BUILT_IN_METRICS if name not in config.env.metrics
    }
    # Leaving out the comparison, or comparing with chance, does not take the fallback away.
    spare = saved.baseline if config.baseline in (None, "random") else config.baseline
    fallback = fallback_for(policy.config, config.env, spare)
    return Saved(
        PolicyPlayer(config.env, policy, fallback=fallback),
        config.baseline,
        new,
        bounds_of(config.require),
        spare if fallback else None,
    )


def refuse_withheld(file: Path, env: EnvConfig) -> None:
    """Refuses to run without the withheld arguments, whose defaults would be another task."""
    if keys := withheld_keys(env):
        whole = {"env.wrappers" if key.startswith("env.wrappers") else key: None for key in keys}
        raise InputError(
            f"{file} was trained with {', '.join(keys)}, whose values a policy file does not hold. "
            f"Name its run folder, or pass {shell_command(*(f'{key}=...' for key in whole))} as "
            "in that folder's config.yaml."
        )


def refuse_importing(file: Path, env: EnvConfig, typed: Sequence[str]) -> None:
    """Refuses a policy file that would import a module which the user has not named."""
    named, consent = [], []
    if ":" in env.id and not env.id.startswith(PASSED) and "env.id" not in typed:
        named, consent = [env.id], ["--env", env.id]
    if (modules := modules_named(env.wrappers)) and "env.wrappers" not in typed:
        named += modules
        consent.append(f"env.wrappers={json.dumps(env.wrappers)}")
    for metric, function in functions_of(env.metrics).items():
        if not {"env.metrics", key := f"env.metrics.{metric}"} & set(typed):
            named.append(function)
            consent.append(f"{key}={json.dumps(env.metrics[metric])}")
    if named:
        raise InputError(
            f"{file} was trained on {', '.join(named)}, and a policy file may not import code. "
            f"If you trust that code, pass {shell_command(*consent)}"
        )
