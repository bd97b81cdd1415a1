"""A study's folder: one command at a time, and never two configs in one variant's place."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from ddpg_lightning.config.loading import config_from_dict
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import Manifest, read_manifest, seed_folder, write_manifest
from ddpg_lightning.studies.settings import describe_change, read_run_config, settings_of
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.studies.workers.jobs import Job


@contextlib.contextmanager
def claim(study: Path) -> Iterator[None]:
    """The system drops the lock with the process, so a killed command leaves none behind."""
    if RunFolder(study).holds_run():
        raise InputError(f"{study} holds a single run. Give --out a folder for the study.")
    try:
        study.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {study}: {error.strerror}.") from None
    lock = filelock.FileLock(study / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another sweep or tune is using {study}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        lock.release()


def enrol(study: Path, variants: Sequence[Variant], seeds: Sequence[int]) -> list[Job]:
    """Record the variants and return their jobs, finished or not. A refusal writes nothing."""
    manifests = [_merged_manifest(study / variant.folder, variant, seeds) for variant in variants]
    for variant, manifest in zip(variants, manifests, strict=True):
        write_manifest(study / variant.folder, manifest)
    # Seed by seed, so that a study stopped early has some runs of every variant.
    return [
        Job(
            variant.task,
            variant.name,
            {**variant.config, "seed": seed},
            seed_folder(study / variant.folder, seed),
        )
        for seed in seeds
        for variant in variants
    ]


def change_between(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """How two configs differ, once keys newer than the stored one have their defaults."""
    if not describe_change(settings_of(stored), settings_of(wanted)):
        return ""
    return describe_change(settings_of(asdict(config_from_dict(stored))), settings_of(wanted))


def _merged_manifest(folder: Path, variant: Variant, seeds: Sequence[int]) -> Manifest:
    for path in sorted(folder.glob("seed-*/config.yaml")):
        if change := change_between(read_run_config(path), variant.config):
            raise InputError(
                f"{path.parent} holds a run with other settings: {change}. Give the old value as "
                "key=value, choose another --out, name the new value in --grid, or delete "
                f"{folder}."
            )
    stored = read_manifest(folder)
    kept = stored.seeds if stored and not change_between(stored.config, variant.config) else []
    return Manifest(variant.config_name, variant.grid_name, sorted({*kept, *seeds}), variant.config)
