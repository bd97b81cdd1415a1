"""A condition to play under, as a config and as the overrides that replay it."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ddpg_lightning.config.draws import overlaid
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.disturbing import Disturbance
from ddpg_lightning.envs.randomizing import OPTIONS
from ddpg_lightning.text import shell_command

Key = tuple[str, ...]  # a path under `env`


class Condition(NamedTuple):
    """What differs from the run's own environment."""

    # In place of all of `env.randomize`: keys under `kwargs` and `reset_options`.
    values: Mapping[Key, Any] = {}
    disturbance: Disturbance | None = None  # in place of `env.disturb`

    def applied_to(self, env: EnvConfig) -> EnvConfig:
        changes: dict[str, Any] = {"randomize": {}} if self.values else {}
        for (section, *path), value in self.values.items():
            nested = functools.reduce(lambda inner, name: {name: inner}, reversed(path), value)
            changes[section] = overlaid(changes.get(section, getattr(env, section)), nested)
        if self.disturbance:
            changes["disturb"] = self.disturbance._asdict()
        return dataclasses.replace(env, **changes)

    def settings(self) -> dict[str, Any]:
        settings = {".".join(("env", *key)): value for key, value in self.values.items()}
        return settings | ({"env.disturb": self.disturbance._asdict()} if self.disturbance else {})

    def command(self, source: Path, typed: Sequence[str], *flags: str) -> str:
        """The `evaluate` that plays it. `typed` are the arguments that the audit was given."""
        replaced = ("env.randomize",) * bool(self.values) + ("env.disturb",) * bool(
            self.disturbance
        )
        words = [word for word in typed if not word.lstrip().startswith(replaced)]
        words += [
            f"{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in self.settings().items()
        ]
        return shell_command("ddpg-lightning", "evaluate", source, *words, *flags)


def randomized(tree: Mapping[str, Any], path: Key = ()) -> dict[Key, Any]:
    """The leaves of `env.randomize`, or of its draws, by the keys that fix them."""
    found: dict[Key, Any] = {}
    for name, each in tree.items():
        is_section = not path and name == OPTIONS and isinstance(each, dict)
        key = (name,) if is_section else (*(path or ["kwargs"]), name)
        found |= randomized(each, key) if isinstance(each, dict) else {key: each}
    return found
