"""Merge the schema's defaults, a preset, a file and overrides into one Config."""

import contextlib
import copy
import dataclasses
import functools
import logging
import operator
import os
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddpg_lightning.config.bounds import settle_bounds
from ddpg_lightning.config.checks import CODE_KEYS, FREE_FORM, KEYS, checked_layer, nearest_key
from ddpg_lightning.config.conflicts import conflicts
from ddpg_lightning.config.draws import overlaid, settle_draws, without_fixed
from ddpg_lightning.config.fitted import defaults_for_logs, settle_names
from ddpg_lightning.config.plugins import VECTOR_REMEDY, is_vector_env
from ddpg_lightning.config.precedence import section_at, turn_off_overruled
from ddpg_lightning.config.schema import CONFIG_VERSION, AnnealConfig, Config, EnvConfig
from ddpg_lightning.config.values import checked_value
from ddpg_lightning.config.yaml_text import MAX_NODES, dump_yaml, parse_yaml, read_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.versions import refuse_newer

log = logging.getLogger(__name__)

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
DEFAULTS = OmegaConf.structured(Config)
CRITICS_BEFORE_VERSION_3 = {"activation": "relu", "embedding": 0, "bins": None}
TYPED_AS_IS = ("run_dir", "init_from", *CODE_KEYS)

Source = str | Path | Mapping[str, Any] | Config | None
Overrides = Sequence[str] | Mapping[str, Any]


def load_config(file: Source = None, overrides: Overrides = ()) -> Config:
    """Returns a checked config, from a file or a mapping, and overrides.

    Each override is `key=value`, as on the command line, or an item of a mapping.
    """
    typed = checked_layer(override_items(overrides))
    if file is None:
        return merged([typed])
    if isinstance(file, Config | Mapping):
        layer, name = stored_layer(plain(file)), "the config"
    else:
        data, name = read_yaml(Path(file)), str(file)
        try:
            layer = stored_layer(data)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    drop_emptied(layer, typed)
    config = merged([layer, typed])
    if algorithm := typed.pop("algorithm", None):
        with contextlib.suppress(InputError):  # other keys may be valid only with the new preset
            if differing_keys(merged([layer, typed]), config) == ["algorithm"]:
                log.warning("algorithm=%s changes nothing: %s sets its keys.", algorithm, name)
    return config


def load_with_env(config: Any, overrides: Overrides, env: Any) -> Config:
    """Returns the config for the arguments of `train`.

    `env` is an id or a factory. That, or a list of overrides, may also stand as `config`.
    """
    items = dict(override_items(overrides))
    if isinstance(config, list | tuple):
        config, items = None, dict(override_items(config)) | items
    if not isinstance(config, str | os.PathLike | Mapping | Config | None):
        config, env = None, config
    if is_vector_env(type(env)):
        raise InputError(f"got a vector environment. {VECTOR_REMEDY}")
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError(
            "expected a function that builds the environment, since evaluation needs an instance "
            f"of its own; got {env!r:.60}. Pass its class, or lambda: gymnasium.make(...)."
        )
    return load_config(config, items if env is None else items | {"env.id": env})


def override_items(overrides: Overrides) -> list[tuple[str, Any]]:
    if not isinstance(overrides, Iterable):
        raise InputError(f"overrides are key=value texts, or a mapping; got {overrides!r:.60}")
    if isinstance(overrides, Mapping):
        return list(plain(overrides).items())
    return list(map(parse_override, [overrides] if isinstance(overrides, str) else overrides))


def plain(value: Any) -> Any:
    """Python's values as YAML would give them: a tuple as a list, a path as text."""
    if isinstance(value, Config):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def preset_of(config: Config) -> Config:
    return merged([{"algorithm": config.algorithm, "env": {"id": config.env.id}}])


def evaluation_env(config: Config) -> EnvConfig:
    env, held_out = config.env, config.evaluation.env
    fixed = held_out.kwargs | {"reset_options": held_out.reset_options}
    draws = without_fixed(env.randomize, fixed)
    return dataclasses.replace(
        env,
        kwargs=env.kwargs | held_out.kwargs,
        reset_options=env.reset_options | held_out.reset_options,
        randomize=overlaid(draws, held_out.randomize),
        wrappers=env.wrappers if held_out.wrappers is None else held_out.wrappers,
    )


def drop_emptied(layer: dict[str, Any], later: Mapping[str, Any]) -> None:
    """Removes from `layer` each mapping that `later` sets to {}, as in `env.kwargs={}`."""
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
    return operator.attrgetter(key)(config)


def differing_keys(first: Config, second: Config) -> list[str]:
    return [key for key in KEYS if value_at(first, key) != value_at(second, key)]


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not value:
        if key.endswith((".yaml", ".yml")):
            raise InputError(f"'{text}' is not key=value. For a file, use --config {text}")
        known = key in KEYS or key.startswith(tuple(FREE_FORM))
        raise InputError(
            f"'{text}' has no value. Write {key if known else nearest_key(key) or 'KEY'}=VALUE, "
            "with no spaces."
        )
    is_one_file = key in ("data", "data.files") and value[0] not in "[{"
    if (key in TYPED_AS_IS or is_one_file) and value != "null":
        return key, value  # a name such as 007 or a#b stays as typed
    return key, parse_yaml(value, f"the value of {key}")


def stored_layer(data: Mapping[str, Any]) -> dict[str, Any]:
    # A newer file may have keys unknown here, so its version is the more useful complaint.
    refuse_newer("config", data.get("version"), "it")
    layer = checked_layer(data.items())
    # A run's config holds every key of its day, so only keys that are newer need a value.
    if layer.get("version", CONFIG_VERSION) < 3 and "critics" in layer:
        layer["critics"] = CRITICS_BEFORE_VERSION_3 | layer["critics"]
        layer["anneal"] = dataclasses.asdict(AnnealConfig()) | layer.get("anneal", {})
        layer.setdefault("precision", "float32")
    return layer | {"version": CONFIG_VERSION}


def merged(layers: list[dict[str, Any]]) -> Config:
    """The schema's defaults, then the preset, then these layers."""
    given = functools.reduce(overlaid, layers)
    name = checked_value("algorithm", given.get("algorithm", Config.algorithm), str, words=PRESETS)
    preset = stored_layer(read_yaml(PRESETS[name]))
    config, stack = Config(), (preset, defaults_for_logs(given), literal(given))
    for key in vars(config):
        if values := [{key: each[key]} for each in stack if key in each]:
            setattr(config, key, copy.deepcopy(merged_section(key, pickle.dumps(values))))
    for key in (*CODE_KEYS, "env.wrappers", "evaluation.env.wrappers", "env.metrics"):
        *path, last = key.split(".")
        if last in (section := section_at(given, path)):  # OmegaConf drops code that was passed
            setattr(functools.reduce(getattr, path, config), last, copy.deepcopy(section[last]))
    settle_names(config)
    settle_bounds(config)
    settle_draws(config.env, layers[-1].get("env", {}))
    turn_off_overruled(config, preset, layers)
    refuse_newer("config", config.version, "the config")
    if problem := next(conflicts(config), ""):
        raise InputError(problem)
    if len(repr(config)) > MAX_NODES:  # a shorter one cannot pass the limits on size
        refuse_unreadable(dataclasses.asdict(config))
    return config


@functools.lru_cache(maxsize=1024)
def merged_section(key: str, layers: bytes) -> Any:
    """One top-level key, from its pickled layers. Merging is slow, and most sections recur."""
    try:
        tree = OmegaConf.merge(OmegaConf.masked_copy(DEFAULTS, key), *pickle.loads(layers))
        section = cast(dict[str, Any], OmegaConf.to_object(tree))[key]
    except OmegaConfBaseException as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"{error.full_key or 'an argument'}: {problem}") from None
    refuse_unreadable(OmegaConf.to_container(tree))
    return section


def refuse_unreadable(values: Any) -> None:
    """The run folder's copy has to be within the limits too, or the run could not be resumed."""
    parse_yaml(dump_yaml(values).encode(errors="replace"), "the merged config")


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
