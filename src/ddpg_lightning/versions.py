"""The version of each stored format. docs/architecture.md says how one is raised."""

from typing import Any

from ddpg_lightning.errors import InputError

VERSIONS = {
    "config": 4,
    "policy": 4,
    "checkpoint": 3,
    "summary": 1,
    "study": 1,
    "export": 2,
    "journal": 1,
    "plant": 1,
    "real": 1,
    "audit": 1,
}


def refuse_newer(kind: str, version: Any, source: object) -> None:
    if isinstance(version, int) and version > VERSIONS[kind]:
        raise InputError(
            f"{source} is from a newer ddpg-lightning: its {kind} format is version {version}, "
            f"and this one reads up to {VERSIONS[kind]}. Upgrade it."
        )
