"""A study's folder: one command at a time, and never two configs in one variant's place."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.locks import locked
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import Manifest, read_manifest, seed_folder, write_manifest
from ddpg_lightning.studies.reading import read_run_config
from ddpg_lightning.studies.settings import describe_change
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.studies.workers.jobs import RunJob


def locked_study(study: Path) -> AbstractContextManager[None]:
    if RunFolder(study).holds_run():
        raise InputError(f"{study} holds a single run. Give --out a folder for the study.")
    try:
        study.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {study}: {error.strerror}.") from None
    return locked(study, f"Another sweep or tune is using {study}. Wait, or choose another --out.")


def register(study: Path, variants: Sequence[Variant], seeds: Sequence[int]) -> list[RunJob]:
    """Record the variants and return their jobs, finished or not. A refusal writes nothing."""
    manifests = [_merged_manifest(study / variant.folder, variant, seeds) for variant in variants]
    for variant, manifest in zip(variants, manifests, strict=True):
        write_manifest(study / variant.folder, manifest)
    # Seed by seed, so that a study stopped early has some runs of every variant.
    return [
        RunJob(v.task, v.name, {**v.config, "seed": seed}, seed_folder(study / v.folder, seed))
        for seed in seeds
        for v in variants
    ]


def _merged_manifest(folder: Path, variant: Variant, seeds: Sequence[int]) -> Manifest:
    for path in sorted(folder.glob("seed-*/config.yaml")):
        if change := describe_change(read_run_config(path), variant.config):
            raise InputError(
                f"{path.parent} holds a run with other settings: {change}. Give the old value as "
                "key=value, choose another --out, name the new value in --grid, or delete "
                f"{folder}."
            )
    stored = read_manifest(folder)
    kept = stored.seeds if stored and not describe_change(stored.config, variant.config) else []
    seeds = sorted({*kept, *seeds})
    return Manifest(variant.config_name, variant.grid_name, seeds, variant.config, variant.given)
