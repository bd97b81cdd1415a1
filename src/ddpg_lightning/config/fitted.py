"""What `data.observations`, `data.actions` and `env.real` ask of the rest of a config."""

import operator
from collections.abc import Iterator
from typing import Any

from ddpg_lightning.config.schema import Config
from ddpg_lightning.text import did_you_mean, nearest

FITTED_PLANT = "ddpg_lightning:fitted_plant"
MODEL_STEPS = 30_000
# A model's steps are cheap, so short episodes earn no extra updates.
ON_A_MODEL = {
    "env": {"id": FITTED_PLANT},
    "updates": {"per_episode": 0},
    "evaluation": {"every_steps": 5000},
}
UNREAL = (
    *("env.wrappers", "env.randomize", "env.disturb", "env.workers"),
    *("evaluation.env", "evaluation.video"),
)
REAL_ONLY = (
    "env.real=true marks this as real equipment, which only train operates, one run at a time. To "
    "run it here anyway, pass env.real=false."
)


def learns_from_logs(config: Config) -> bool:
    """Whether the run fits its own environment."""
    return config.env.id == FITTED_PLANT and "run" not in config.env.kwargs


def defaults_for_logs(given: dict[str, Any]) -> dict[str, Any]:
    """The layer that lies between the preset and the user's keys."""
    if given.get("env", {}).get("id") or not given.get("data", {}).get("files"):
        return {}
    has_budget = any(given.get("stop", {}).get(f"max_{unit}") for unit in ("steps", "episodes"))
    return ON_A_MODEL | ({} if has_budget else {"stop": {"max_steps": MODEL_STEPS}})


def settle_names(config: Config) -> None:
    """Names the observations and actions after the logs' columns, unless they have names."""
    config.env.names = config.env.names or list(config.data.observations)
    config.env.action_names = config.env.action_names or list(config.data.actions)


def plant_conflicts(config: Config) -> Iterator[str]:
    """Yields a message for each mistake in a config that learns from logs alone."""
    env, data = config.env, config.data
    if not (learns_from_logs(config) and data.files):
        return
    if not (data.observations and data.actions):
        yield (
            "env.id is not set. To learn from the logs alone, name their columns, as in "
            "'data.observations=[level, draw]' 'data.actions={valve: [0, 4]}'."
        )
    if (env.names, env.action_names) != (data.observations, list(data.actions)):
        yield (
            "from logs alone, data.observations and data.actions give the names. Set env.names "
            "and env.action_names to null."
        )
    for name in set(data.observations) & set(data.actions):
        yield f"'{name}' is in both data.observations and data.actions. Keep it in one."
    for name in (each for each in data.given if each not in data.observations):
        hint = did_you_mean(nearest(name, data.observations))
        yield f"data.given: '{name}' is not in data.observations.{hint}"
    if set(data.observations) <= set(data.given):
        yield "data.given holds every observed column, so nothing is left to control"
    for key, names in ("kwargs", env.kwargs), ("randomize", env.randomize):
        for name in (each for each in names if each not in data.given):
            yield f"env.{key}: '{name}' is not in data.given, whose columns are all it can set"


def real_conflicts(config: Config) -> Iterator[str]:
    """Yields a message for each mistake in a config for real equipment."""
    env, stop = config.env, config.stop
    if env.id == FITTED_PLANT:
        yield "env.real needs the equipment's environment, in env.id"
    if not (config.init_from or config.imitate) or config.imitate == "random":
        yield (
            "env.real takes no random action, so it needs a controller to start from. Set "
            "init_from=RUN, or imitate=module:callable."
        )
    if not (stop.max_steps or stop.max_episodes or stop.max_minutes):
        yield "env.real needs a budget. Set stop.max_steps."
    for key in UNREAL:
        if operator.attrgetter(key)(config) != operator.attrgetter(key)(Config()):
            yield f"env.real runs one instance exactly as env.id builds it, so it takes no {key}"
    if "auto" in (env.max_episode_steps, config.noise.sigma):
        yield (
            "env.real plays no random episodes, so env.max_episode_steps and noise.sigma cannot "
            "be auto"
        )
