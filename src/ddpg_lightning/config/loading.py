"""Merge the schema's defaults, a preset, a file and overrides into one Config."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddpg_lightning.config.checks import FREE_FORM, KEYS, checked_layer, nearest_key
from ddpg_lightning.config.schema import CONFIG_VERSION, Config
from ddpg_lightning.config.yaml_text import dump_yaml, parse_yaml, read_yaml
from ddpg_lightning.errors import InputError, nearest

log = logging.getLogger(__name__)

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def load_config(file: str | Path | None = None, overrides: Sequence[str] = ()) -> Config:
    """Each override is `key=value`, as on the command line."""
    layers = []
    if file is not None:
        data = read_yaml(Path(file))
        try:
            layers.append(stored_layer(data))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    typed = checked_layer([parse_override(text) for text in overrides])
    for layer in layers:
        drop_emptied(layer, typed)
    config = merged([*layers, typed])
    if layers and "algorithm" in typed:
        rest = {key: typed[key] for key in typed.keys() - {"algorithm"}}
        # Other keys may be valid only with the new preset, which then changes something.
        with contextlib.suppress(InputError):
            if differing_keys(merged([*layers, rest]), config) == ["algorithm"]:
                log.warning(
                    "algorithm=%s changes nothing: %s sets its keys.", config.algorithm, file
                )
    return config


def drop_emptied(layer: dict[str, Any], later: Mapping[str, Any]) -> None:
    """`env.kwargs={}` empties a file's mapping, where merging would leave it whole."""
    for name, value in later.items():
        if value == {}:
            layer.pop(name, None)
        elif isinstance(value, dict) and isinstance(layer.get(name), dict):
            drop_emptied(layer[name], value)


def config_from_dict(data: Mapping[str, Any]) -> Config:
    return merged([stored_layer(data)])


def config_to_yaml(config: Config) -> str:
    return dump_yaml(dataclasses.asdict(config))


def value_at(config: Config, key: str) -> Any:
    value: Any = config
    for name in key.split("."):
        value = getattr(value, name)
    return value


def differing_keys(first: Config, second: Config) -> list[str]:
    return [key for key in KEYS if value_at(first, key) != value_at(second, key)]


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not value:
        if key.endswith((".yaml", ".yml")):
            raise InputError(f"'{text}' is not key=value. For a file, use --config {text}")
        known = key in KEYS or key.startswith(tuple(FREE_FORM))
        raise InputError(
            f"'{text}' has no value. Write {key if known else nearest_key(key)}=VALUE, "
            "with no spaces."
        )
    if key in ("run_dir", "env.id") and value != "null":
        return key, value  # a name such as 007 or a#b stays as typed
    return key, parse_yaml(value, f"the value of {key}")


def stored_layer(data: Mapping[str, Any]) -> dict[str, Any]:
    # A newer file may have keys unknown here, so its version is the more useful complaint.
    refuse_newer(data.get("version"))
    return checked_layer(list(data.items()))


def refuse_newer(version: Any) -> None:
    if isinstance(version, int) and version > CONFIG_VERSION:
        raise InputError(
            f"version {version} is from a newer ddpg-lightning; this one reads configs up to "
            f"version {CONFIG_VERSION}. Upgrade it."
        )


def merged(layers: list[dict[str, Any]]) -> Config:
    named = [layer["algorithm"] for layer in layers if "algorithm" in layer]
    algorithm = named[-1] if named else Config.algorithm
    if algorithm not in PRESETS:
        raise InputError(
            f"algorithm must be one of {', '.join(PRESETS)}; got '{algorithm}'. "
            f"Did you mean '{nearest(algorithm, PRESETS)}'?"
        )
    preset = stored_layer(read_yaml(PRESETS[algorithm]))
    try:
        tree = OmegaConf.merge(OmegaConf.structured(Config), *map(literal, [preset, *layers]))
        config = cast(Config, OmegaConf.to_object(tree))
    except OmegaConfBaseException as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"{error.full_key or 'an argument'}: {problem}") from None
    check_whole(config)
    return config


def literal(value: Any) -> Any:
    """Escape `${` and `???`, so that OmegaConf runs no resolver and text stays text."""
    if isinstance(value, dict):
        return {name: literal(item) for name, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\\*\?\?\?", value):
        return "\\" + value
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)


def check_whole(config: Config) -> None:
    refuse_newer(config.version)
    if not config.env.id:
        raise InputError(
            "env.id is not set. Name an environment, as in env.id=Pendulum-v1, or pass --config."
        )
    if config.loss.learn_weights and config.loss.name != "consensus":
        raise InputError("loss.learn_weights needs loss.name=consensus, the loss that has weights")
    for section in (key.removesuffix(".args") for key in FREE_FORM if key.endswith(".args")):
        part = value_at(config, section)
        if part.args and ":" not in part.name:
            raise InputError(
                f"{section}.args is for your own class, but {section}.name is '{part.name}'. "
                f"Set {section}.name=module:Name."
            )
    # The run folder's copy has to be within the limits too, or the run could not be resumed.
    parse_yaml(config_to_yaml(config).encode(errors="replace"), "the merged config")
