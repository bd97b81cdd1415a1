"""A stored study keeps the values that it began with, though a release has changed a preset."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ddpg_lightning.config.loading import config_from_dict
from ddpg_lightning.studies.manifest import Manifest, read_manifest
from ddpg_lightning.studies.settings import FIXED_KEYS, Settings, is_under, settings_of
from ddpg_lightning.studies.variants import Variant


def with_stored_values(variants: Sequence[Variant], folders: Sequence[Path]) -> list[Variant]:
    """Returns the variants with the preset values that their stored study began with.

    `folders` has each variant's. What the user sets stays, to be refused if it differs.
    """
    changes = list(map(_changed_since, variants, map(read_manifest, folders)))
    # A variant that joins the study must compare with those that are in it.
    by_preset = {v.config["algorithm"]: c for v, c in zip(variants, changes, strict=True) if c}
    carried = []
    for variant, own in zip(variants, changes, strict=True):
        values = by_preset.get(variant.config["algorithm"], {}) if own is None else own
        if kept := {key: values[key] for key in values if not is_under(key, variant.given)}:
            variant = replace(variant, config=_with_values(variant.config, kept), kept=kept)
        carried.append(variant)
    return carried


def _changed_since(variant: Variant, stored: Manifest | None) -> Settings | None:
    """The stored values that no user chose, where today's differ."""
    if stored is None or stored.config.get("algorithm") != variant.config["algorithm"]:
        return None
    now, chosen = settings_of(variant.config), [*FIXED_KEYS, *stored.given_keys, *variant.given]
    before = settings_of(stored.config).items()
    return {
        key: value for key, value in before if value != now.get(key) and not is_under(key, chosen)
    }


def _with_values(config: dict[str, Any], values: Settings) -> dict[str, Any]:
    """A checked copy of the config, with the dotted keys set."""
    changed = copy.deepcopy(config)
    for key, value in values.items():
        *path, name = key.split(".")
        section = changed
        for part in path:
            section = section.setdefault(part, {})
        section[name] = value
    return asdict(config_from_dict(changed))
