"""An environment's arguments may be secrets, so files that people share hold only their names."""

import dataclasses
from typing import Any

from ddpg_lightning.config.schema import EnvConfig

WITHHELD = "<withheld>"


def without_arguments(env: EnvConfig) -> EnvConfig:
    """A copy with a placeholder for each argument's value."""
    return dataclasses.replace(
        env,
        kwargs=replaced(env.kwargs, WITHHELD),
        reset_options=replaced(env.reset_options, WITHHELD),
        randomize=replaced(env.randomize, [WITHHELD]),  # as a list of choices
        # Those of `Residual` are a controller's name and the action space, which deploying needs.
        wrappers=[
            each
            if each["name"] == "Residual"
            else each | {"args": replaced(each["args"], WITHHELD)}
            for each in env.wrappers
        ],
    )


def replaced(value: Any, placeholder: Any) -> Any:
    if isinstance(value, dict):
        return {name: replaced(each, placeholder) for name, each in value.items()}
    return placeholder


def withheld_keys(env: EnvConfig) -> list[str]:
    """The keys that still have a placeholder for a value."""
    sections = {name: getattr(env, name) for name in ("kwargs", "reset_options", "randomize")}
    sections |= {f"wrappers[{index}].args": each["args"] for index, each in enumerate(env.wrappers)}
    return placeholders_in(sections, "env")


def placeholders_in(value: Any, key: str) -> list[str]:
    if isinstance(value, dict):
        return [each for name in value for each in placeholders_in(value[name], f"{key}.{name}")]
    return [key] if value in (WITHHELD, [WITHHELD]) else []
