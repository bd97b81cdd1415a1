"""variant.json: what a variant's folder was asked to hold.

Each variant has its own, so deleting a variant's folder removes it from the study.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.atomic import write_atomically

MANIFEST_NAME = "variant.json"
MANIFEST_VERSION = 1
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


def seed_folder(variant_folder: Path, seed: int) -> Path:
    return variant_folder / f"seed-{seed}"


def refuse_newer(path: Path, version: Any, known: int) -> None:
    if isinstance(version, int) and version > known:
        raise InputError(
            f"{path} has format version {version}, and this ddpg-lightning reads up to "
            f"{known}. Upgrade ddpg-lightning."
        )


def read_manifest(variant_folder: Path) -> Manifest | None:
    path = variant_folder / MANIFEST_NAME
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        version = stored["version"]
        if version == MANIFEST_VERSION:
            return Manifest(
                str(stored["config_name"]),
                str(stored["grid_name"]),
                [int(seed) for seed in stored["seeds"]],
                dict(stored["config"]),
            )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and sweep again.") from None
    refuse_newer(path, version, MANIFEST_VERSION)
    raise InputError(f"{path} is damaged (version {version!r}). Delete it and sweep again.")


def write_manifest(variant_folder: Path, manifest: Manifest) -> None:
    variant_folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"version": MANIFEST_VERSION, **asdict(manifest)}, indent=1)
    write_atomically(variant_folder / MANIFEST_NAME, text.encode())
