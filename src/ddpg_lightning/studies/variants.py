"""Turning config files and a grid into checked, named variants."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ddpg_lightning.config.checks import checked_layer
from ddpg_lightning.config.fitted import REAL_ONLY
from ddpg_lightning.config.grid import GridPoint
from ddpg_lightning.config.loading import load_config, override_items, stored_layer
from ddpg_lightning.config.yaml_text import read_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.settings import Settings, fingerprint, flatten, settings_of

_SET_BY_FLAG = {"seed": "--seeds", "run_dir": "--out"}


@dataclass(frozen=True)
class Variant:
    """One whole config, to be run on many seeds."""

    config_name: str
    grid_name: str
    config: dict[str, Any]
    given: list[str]
    """The keys that the user set."""
    kept: Settings = field(default_factory=dict)
    """The values in `config` that are a stored study's, and no longer the preset's."""

    @property
    def task(self) -> str:
        return self.config["env"]["id"]

    @property
    def name(self) -> str:
        given = ", ".join(filter(None, [self.config_name, self.grid_name]))
        return given or self.config["algorithm"]

    @property
    def folder(self) -> Path:
        """Returns its folder, relative to the study's."""
        return Path(folder_name(self.task), folder_name(self.name.replace(", ", ",")))


def plan_variants(
    files: Sequence[Path], points: Sequence[GridPoint], overrides: Sequence[str]
) -> list[Variant]:
    for key in [*points[0], *(override.partition("=")[0].strip() for override in overrides)]:
        if key in _SET_BY_FLAG:
            raise InputError(f"A study sets {key} for each run. Use {_SET_BY_FLAG[key]}.")
    sources: Sequence[Path | None] = files or [None]
    return [_variant(file, point, overrides) for file in sources for point in points]


def _variant(file: Path | None, point: GridPoint, overrides: Sequence[str]) -> Variant:
    pairs = {key: f"{key}={value}" for key, value in point.items()}
    typed = [*overrides, *pairs.values()]
    if (loaded := load_config(file, typed)).env.real:
        raise InputError(REAL_ONLY)
    config = asdict(loaded) | {"seed": 0, "run_dir": None}
    given = flatten(checked_layer(override_items(typed)))
    given |= flatten(stored_layer(read_yaml(file))) if file else {}
    # The task is named apart, and an algorithm's name speaks for itself.
    parts = [point[key] if key == "algorithm" else pairs[key] for key in point if key != "env.id"]
    return Variant(file.stem if file else "", ", ".join(parts), config, sorted(given))


def refuse_duplicates(variants: list[Variant]) -> None:
    by_settings: dict[str, Variant] = {}
    by_folder: dict[str, Variant] = {}
    for variant in variants:
        # A whole config overrides all of a preset, and leaves only its name.
        settings = settings_of(variant.config) | {"algorithm": None}
        same = by_settings.setdefault(fingerprint(settings), variant)
        if same is not variant:
            raise InputError(
                f"'{same.name}' and '{variant.name}' on {variant.task} give the same config. "
                "Leave one out."
            )
        if by_folder.setdefault(str(variant.folder).casefold(), variant) is not variant:
            raise InputError(
                f"Two different configs would share the folder {variant.folder}. "
                "Give the config files different names."
            )
