"""variant.json: what a variant's folder was asked to hold.

Each variant has its own, so deleting a variant's folder removes it from the study.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ddpg_lightning.config.loading import stored_layer
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.studies.reading import check_types
from ddpg_lightning.versions import VERSIONS, refuse_newer

MANIFEST_NAME = "variant.json"
TUNE_DATABASE_NAME = "tune.db"
TRIALS_FOLDER_NAME = "trials"


@dataclass(frozen=True)
class Manifest:
    config_name: str
    """The config file's name without its suffix, or nothing."""
    grid_name: str
    """The variant's place in the grid, such as `td3, gamma=0.9`, or nothing."""
    seeds: list[int]
    config: dict[str, Any]
    given_keys: list[str]
    """Those that the user set, in a file or on the command line."""


def seed_folder(variant_folder: Path, seed: int) -> Path:
    return variant_folder / f"seed-{seed}"


def read_manifest(variant_folder: Path) -> Manifest | None:
    path = variant_folder / MANIFEST_NAME
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and sweep again.") from None
    check_types(path, stored, {"version": int})
    refuse_newer("study", stored["version"], path)
    check_types(path, stored, {"config_name": str, "grid_name": str, "config": dict})
    check_types(path, stored, {"seeds": [int], "given_keys": ([str], None)})
    try:
        config = stored_layer(stored["config"])
    except InputError as error:
        raise InputError(f"{path}: its config cannot be read: {error}") from None
    given_keys = stored.get("given_keys") or []
    return Manifest(stored["config_name"], stored["grid_name"], stored["seeds"], config, given_keys)


def write_manifest(variant_folder: Path, manifest: Manifest) -> None:
    variant_folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"version": VERSIONS["study"], **asdict(manifest)}, indent=1)
    write_atomically(variant_folder / MANIFEST_NAME, text.encode())
