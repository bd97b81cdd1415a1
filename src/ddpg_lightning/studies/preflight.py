"""Mistakes that would fail every seed alike are found before any run starts."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from ddpg_lightning.config.plugins import GIVEN, find_part
from ddpg_lightning.config.schema import DataConfig, EnvConfig
from ddpg_lightning.envs.making import EnvMaker
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.logs.sources import check_data
from ddpg_lightning.storage.run_folder import files_to_start_from
from ddpg_lightning.studies.own_modules import locate_modules
from ddpg_lightning.studies.settings import fingerprint, flatten


def check_configs(configs: Sequence[dict[str, Any]]) -> None:
    """Finds each environment and own part, and checks its arguments. Building can be slow."""
    for env in {fingerprint(flatten(each["env"])): each["env"] for each in configs}.values():
        EnvMaker(EnvConfig(**env))
    for key in "baseline", "imitate":
        for name in {config[key] for config in configs} - {None}:
            baseline_player(name, EnvConfig(), key=key)
    for data in {repr(each["data"]): each["data"] for each in configs}.values():
        check_data(DataConfig(**data))
    for source in {config["init_from"] for config in configs} - {None}:
        files_to_start_from(source)
    for config, section in itertools.product(configs, GIVEN):
        part = functools.reduce(operator.getitem, section.split("."), config)
        if ":" in part["name"]:
            find_part(section, part["name"], part["args"])
    locate_modules(configs)
