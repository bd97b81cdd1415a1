"""Mistakes that would fail every seed alike are found before any run starts."""

from collections.abc import Sequence
from typing import Any

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.studies.own_modules import locate_modules
from ddpg_lightning.studies.settings import fingerprint, flatten


def check_environments(configs: Sequence[dict[str, Any]]) -> None:
    """Resolves each id and checks its arguments, but builds nothing: that can be slow."""
    from ddpg_lightning.envs.making import EnvMaker

    for env in {fingerprint(flatten(each["env"])): each["env"] for each in configs}.values():
        EnvMaker(EnvConfig(**env))
    locate_modules(configs)
