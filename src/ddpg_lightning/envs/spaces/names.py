"""Checks the user's names for the components of a Dict against its keys."""

import re
from collections.abc import Sequence

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.spaces.actions import ActionAdapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError


def refuse_swapped_names(
    env: EnvConfig, observations: ObservationAdapter, actions: ActionAdapter
) -> None:
    """Refuses a name that is the key of another component, which has been named otherwise."""
    if env.names:
        refuse_swapped("env.names", env.names, list(observations.labels()))
    refuse_swapped("env.action_names", env.action_names, actions.labels())


def refuse_swapped(setting: str, names: Sequence[str | None], labels: Sequence[str]) -> None:
    keys = [re.sub(r"^.*\.|\[\d+\]$", "", label) for label in labels]
    renamed = {key for key, name in zip(keys, names, strict=False) if name}
    for name, key, label in zip(names, keys, labels, strict=False):
        if name != key and name in renamed and (name, name) not in zip(keys, names, strict=False):
            raise InputError(
                f"{setting} gives the name '{name}' to {label}. Names follow the space's order, "
                f"and Gymnasium may sort a Dict's keys. The order is {', '.join(labels[:20])}."
            )
