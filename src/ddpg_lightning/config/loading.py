"""Merge the schema's defaults, a preset, a file and overrides into one Config."""

import contextlib
import dataclasses
import functools
import logging
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ddpg_lightning.config.bounds import settle_bounds
from ddpg_lightning.config.checks import FREE_FORM, KEYS, checked_layer, nearest_key
from ddpg_lightning.config.draws import overlaid, settle_draws, without_fixed
from ddpg_lightning.config.plugins import VECTOR_REMEDY, is_vector_env
from ddpg_lightning.config.schema import CONFIG_VERSION, AnnealConfig, Config, EnvConfig
from ddpg_lightning.config.yaml_text import dump_yaml, parse_yaml, read_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest
from ddpg_lightning.versions import refuse_newer

log = logging.getLogger(__name__)

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


CRITICS_BEFORE_VERSION_3 = {"activation": "relu", "embedding": 0, "bins": None}
TYPED_AS_IS = ("run_dir", "env.id", "init_from", "baseline", "imitate", "data.reward")

Source = str | Path | Mapping[str, Any] | Config | None
Overrides = Sequence[str] | Mapping[str, Any]


def load_config(file: Source = None, overrides: Overrides = ()) -> Config:
    """Each override is `key=value`, as on the command line, or an item of a mapping."""
    layers = []
    if isinstance(file, Config | Mapping):
        layers.append(stored_layer(plain(file)))
    elif file is not None:
        data = read_yaml(Path(file))
        try:
            layers.append(stored_layer(data))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    typed = checked_layer(override_items(overrides))
    for layer in layers:
        drop_emptied(layer, typed)
    config = merged([*layers, typed])
    if layers and "algorithm" in typed:
        rest = {key: typed[key] for key in typed.keys() - {"algorithm"}}
        # Other keys may be valid only with the new preset, which then changes something.
        with contextlib.suppress(InputError):
            if differing_keys(merged([*layers, rest]), config) == ["algorithm"]:
                name = file if isinstance(file, str | Path) else "the config"
                log.warning(
                    "algorithm=%s changes nothing: %s sets its keys.", config.algorithm, name
                )
    return config


def load_with_env(config: Any, overrides: Overrides, env: Any) -> Config:
    """`env` is an id or a factory. That, or a list of overrides, may also stand as `config`."""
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
    texts = [overrides] if isinstance(overrides, str) else overrides
    return [parse_override(text) for text in texts]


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
    layer = checked_layer(list(data.items()))
    # A run's config holds every key of its day, so only keys that are newer need a value.
    if layer.get("version", CONFIG_VERSION) < 3 and "critics" in layer:
        layer["critics"] = CRITICS_BEFORE_VERSION_3 | layer["critics"]
        layer["anneal"] = dataclasses.asdict(AnnealConfig()) | layer.get("anneal", {})
        layer.setdefault("precision", "float32")
    return layer | {"version": CONFIG_VERSION}


@functools.cache
def defaults() -> Any:
    return OmegaConf.structured(Config)


def merged(layers: list[dict[str, Any]]) -> Config:
    named = [layer["algorithm"] for layer in layers if "algorithm" in layer]
    algorithm = named[-1] if named else Config.algorithm
    if algorithm not in PRESETS:
        raise InputError(
            f"algorithm must be one of {', '.join(PRESETS)}; got '{algorithm}'."
            + did_you_mean(nearest(algorithm, PRESETS))
        )
    preset = stored_layer(read_yaml(PRESETS[algorithm]))
    try:
        tree = OmegaConf.merge(defaults(), *map(literal, [preset, *layers]))
        config = cast(Config, OmegaConf.to_object(tree))
    except OmegaConfBaseException as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"{error.full_key or 'an argument'}: {problem}") from None
    for layer in layers:  # OmegaConf keeps the name of code that was passed, and drops the code
        config.env.id = layer.get("env", {}).get("id", config.env.id)
        config.env.wrappers = layer.get("env", {}).get("wrappers", config.env.wrappers)
        config.baseline = layer.get("baseline", config.baseline)
        config.imitate = layer.get("imitate", config.imitate)
        config.data.reward = layer.get("data", {}).get("reward", config.data.reward)
        config.env.metrics |= layer.get("env", {}).get("metrics", {})
        held_out = config.evaluation.env
        held_out.wrappers = (
            layer.get("evaluation", {}).get("env", {}).get("wrappers", held_out.wrappers)
        )
    settle_bounds(config)
    settle_draws(config.env, layers[-1].get("env", {}))
    fit_critics_to_parts(config, preset.get("critics", {}), layers)
    # Whoever sets γ means it from the start. A saved config names both keys.
    says = [
        layer for layer in layers if "gamma" in layer or "first_gamma" in layer.get("anneal", {})
    ]
    if (
        says
        and "first_gamma" not in says[-1].get("anneal", {})
        and config.anneal.first_gamma == "adaptive"
    ):
        config.anneal.first_gamma = None
    check_whole(config)
    return config


def fit_critics_to_parts(
    config: Config, preset: dict[str, Any], layers: list[dict[str, Any]]
) -> None:
    """A preset's bins and embedding yield to the parts that expect a plain critic."""
    has_own_critic = ":" in config.network.critic.name
    cannot_bin = has_own_critic or config.loss.name != "mse" or config.target.compression
    # They would clip an own target to the returns seen, and change dual replay's unit of error.
    should_not_bin = ":" in config.target.name or config.replay.dual.enabled
    given = [layer.get("critics", {}) for layer in layers]
    # A saved config names every key, so its bins still yield to a part that is typed over it.
    is_typed_over = len(layers) > 1 and layers[-1].keys() & {
        "network",
        "loss",
        "target",
        "algorithm",
    }
    is_set = "bins" in given[-1] or config.critics.bins != preset.get("bins")
    is_set |= any("bins" in layer for layer in given) and not is_typed_over
    if (cannot_bin and not is_set) or (
        should_not_bin and not any("bins" in layer for layer in given)
    ):
        config.critics.bins = None
    if has_own_critic and config.critics.embedding is None:
        config.critics.embedding = 0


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
    refuse_newer("config", config.version, "the config")
    if not config.env.id:
        raise InputError(
            "env.id is not set. Name an environment, as in env.id=Pendulum-v1, or pass --config."
        )
    if config.loss.learn_weights and config.loss.name != "consensus":
        raise InputError("loss.learn_weights needs loss.name=consensus, the loss that has weights")
    critics = config.critics
    if critics.bins and (config.loss.name != "mse" or config.target.compression):
        raise InputError(
            "critics.bins has a loss of its own, so it takes no loss.name or target.compression. "
            "Set critics.bins=null."
        )
    if ":" in config.network.critic.name and (critics.bins or critics.embedding != 0):
        raise InputError("your own network.critic needs critics.bins=null and critics.embedding=0")
    if config.stop.threshold == "baseline" and config.baseline is None:
        raise InputError("stop.threshold=baseline needs one. Set baseline=module:callable.")
    if config.require and (config.network.shared or config.replay.dual.enabled):
        raise InputError(
            "require has no cost critics for network.shared or replay.dual.enabled. Use "
            "algorithm=robust."
        )
    if (config.imitate or config.data.files) and config.network.shared:
        raise InputError("network.shared cannot learn from imitate or data. Use algorithm=robust.")
    if config.imitate and config.init_from:
        raise InputError("imitate and init_from would each give the first actor. Set one to null.")
    if config.policy.max_move and any(each["name"] == "Residual" for each in config.env.wrappers):
        raise InputError(
            "under Residual, policy.max_move could limit only the correction, and not the "
            "actuator. Use require.movement.max, which measures the whole action."
        )
    if config.env.single_instance and (config.evaluation.env.kwargs or config.evaluation.video):
        raise InputError(
            "evaluation.env.kwargs and evaluation.video each need a second instance, which "
            "env.single_instance forbids"
        )
    if config.env.timeout_seconds and not config.env.workers:
        raise InputError(
            "env.timeout_seconds needs env.workers=1 or more: only a process can be stopped"
        )
    if config.backend == "fused" and config.accelerator not in ("cpu", "auto"):
        raise InputError("backend=fused runs only on the CPU. Set backend=auto or torch.")
    if config.network.shared and len(set(config.network.hidden)) != 1:
        raise InputError("network.shared has one width. Give it as in network.hidden=[256].")
    if config.scaling.reward_size and config.scaling.reward_span:
        raise InputError(
            "scaling.reward_size and scaling.reward_span both scale the reward. Set one to null."
        )
    lowest, highest = config.scaling.reward_min, config.scaling.reward_max
    if lowest is not None and highest is not None and lowest >= highest:
        raise InputError(f"scaling.reward_min must be below {highest:g}, scaling.reward_max")
    for section in (key.removesuffix(".args") for key in FREE_FORM if key.endswith(".args")):
        part = value_at(config, section)
        if part.args and ":" not in part.name:
            raise InputError(
                f"{section}.args is for your own class, but {section}.name is '{part.name}'. "
                f"Set {section}.name=module:Name."
            )
    # The run folder's copy has to be within the limits too, or the run could not be resumed.
    parse_yaml(config_to_yaml(config).encode(errors="replace"), "the merged config")
