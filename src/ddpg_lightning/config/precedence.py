"""Which of a preset's values give way to a related key that the user sets.

A saved config names every key, so only a key that is set in a later layer can overrule its values.
"""

from typing import Any

from ddpg_lightning.config.conflicts import rules_out_bins
from ddpg_lightning.config.schema import Config

Layer = dict[str, Any]


def turn_off_overruled(config: Config, preset: Layer, layers: list[Layer]) -> None:
    """Turns off each value of the preset that would defeat a key of these layers."""

    def is_set(key: str) -> bool:
        return last_to_set(layers, key) >= 0

    def is_overruled(key: str, *others: str) -> bool:
        return max(last_to_set(layers, other) for other in others) > last_to_set(layers, key)

    def is_the_presets(section: str, name: str) -> bool:
        return bool(getattr(getattr(config, section), name) == preset.get(section, {}).get(name))

    if (
        is_the_presets("critics", "bins")
        and rules_out_bins(config)
        and is_overruled("critics.bins", "loss", "target")
    ):
        config.critics.bins = None
    if config.replay.dual.enabled and not is_set("critics.bins"):
        config.critics.bins = None  # they would change its unit of error
    # Configs of earlier releases rely on this too: they name a σ, and no entropy.
    if is_overruled("noise.entropy", "noise.name", "noise.sigma", "noise.sigma_octaves"):
        config.noise.entropy = None
    if config.anneal.first_gamma == "adaptive" and is_overruled("anneal.first_gamma", "gamma"):
        config.anneal.first_gamma = None
    if config.scaling.reward_span and not is_set("scaling.reward_size"):
        config.scaling.reward_size = None
    if (
        config.updates.per_step < 1
        and is_the_presets("updates", "per_episode")
        and is_overruled("updates.per_episode", "updates.per_step")
    ):
        config.updates.per_episode = 0


def last_to_set(layers: list[Layer], key: str) -> int:
    """The index of the last layer that has this key or section, or −1."""
    *path, name = key.split(".")
    return max((i for i, layer in enumerate(layers) if name in section_at(layer, path)), default=-1)


def section_at(layer: Layer, path: list[str]) -> Layer:
    return section_at(layer.get(path[0], {}), path[1:]) if path else layer
