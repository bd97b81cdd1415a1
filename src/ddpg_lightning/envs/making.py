"""Build a Gymnasium environment from its config, or say why that cannot be done."""

import copy
import dataclasses
import functools
import importlib
import inspect
import logging
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs import registration

from ddpg_lightning.config.draws import overlaid
from ddpg_lightning.config.plugins import (
    PASSED,
    VECTOR_REMEDY,
    check_arguments,
    check_names,
    find_callable,
    folders_entered,
    import_module,
    is_vector_env,
)
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.randomizing import drawn
from ddpg_lightning.envs.wrapping import Wrapping
from ddpg_lightning.errors import InputError, UserCodeError, require_extra
from ddpg_lightning.text import did_you_mean, nearest

log = logging.getLogger(__name__)

OLD_API_REMEDY = (
    "Port it to Gymnasium: subclass gymnasium.Env, return (observation, info) from "
    "reset(seed=None, options=None), and (observation, reward, terminated, truncated, info) "
    "from step()."
)


class EnvMaker:
    """Resolves `env.id` once, and then builds instances."""

    def __init__(self, config: EnvConfig, render_mode: str | None = None) -> None:
        self.name = config.id
        self.kwargs = dict(config.kwargs)
        self.spec: registration.EnvSpec | None = None
        module, _, name = config.id.rpartition(":")
        if module and module != PASSED:
            import_module(module, "env.id")
        self.folder = folders_entered.get(module)
        if module == PASSED or (module and name.isidentifier() and name not in gymnasium.registry):
            self.creator = find_callable(config.id, "env.id")
        else:
            self.spec = registered_spec(name)
            self.creator = load_creator(self.spec)
        given = self.spec.kwargs if self.spec else {}
        self.kwargs = overlaid(self.kwargs, first := drawn(config.randomize, 0)[0])
        check_names(self.creator, (), first, "env.randomize")
        check_arguments(self.creator, (), given | self.kwargs, "env.kwargs")
        log_mujoco_warnings_once()
        self.wrap = Wrapping(config.wrappers)
        if render_mode:
            self.kwargs["render_mode"] = render_mode
            try:
                check_arguments(self.creator, (), given | self.kwargs, "env.kwargs")
            except InputError:
                raise InputError(f"{self.name} cannot render: it takes no render_mode") from None
        if inspect.isclass(self.creator):
            self.refuse_old_api(self.creator)

    def __call__(self, draws: dict[str, Any]) -> gymnasium.Env:
        """The environment without `env.wrappers`; `wrap` puts those on."""
        # A constructor may change what it is given.
        kwargs = copy.deepcopy(overlaid(self.kwargs, draws))
        try:
            if self.spec is None:
                env = self.creator(**kwargs)
            else:
                spec = dataclasses.replace(self.spec, kwargs=self.spec.kwargs | kwargs)
                # The Simulator keeps the time limit and does the checking.
                env = gymnasium.make(spec, max_episode_steps=-1, disable_env_checker=True)
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"env.id: {self.name} needs a missing package. {error}") from None
        except Exception as error:
            if "gymnasium.Env" in str(error) and re.search("Vec(tor)?Env", str(error)):
                raise InputError(
                    f"env.id: {self.name} is a vector environment. {VECTOR_REMEDY}"
                ) from None
            if "gymnasium.Env" in str(error):
                raise InputError(
                    f"env.id: {self.name} is not a gymnasium.Env. {OLD_API_REMEDY}"
                ) from None
            raise UserCodeError(f"building the environment {self.name} raised {error!r}") from error
        self.refuse_old_api(type(env))
        self.refuse_old_api(type(env.unwrapped))
        return env

    def refuse_old_api(self, env_class: type) -> None:
        if is_vector_env(env_class):
            raise InputError(f"env.id: {self.name} gives a vector environment. {VECTOR_REMEDY}")
        if not issubclass(env_class, gymnasium.Env):
            raise InputError(
                f"env.id: {self.name} gives a {env_class.__name__}, which is not a gymnasium.Env. "
                f"If it is for the old gym API: {OLD_API_REMEDY}"
            )
        try:
            inspect.signature(env_class.reset).bind(None, seed=0)
        except TypeError:
            raise InputError(
                f"{self.name} has the old gym API: its reset() takes no seed. {OLD_API_REMEDY}"
            ) from None


def log_mujoco_warnings_once() -> None:
    """Logs each MuJoCo warning once, instead of printing it and writing a log file."""
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(functools.cache(lambda text: log.warning("MuJoCo: %s", text)))


def registered_spec(env_id: str) -> registration.EnvSpec:
    if env_id.startswith("dm_control/"):
        register_dm_control(env_id)
    if env_id in gymnasium.registry:
        return gymnasium.registry[env_id]
    current = current_id(env_id)
    if current is not None:
        raise InputError(f"env.id: '{env_id}' is retired or unknown. The current id is {current}.")
    suggestion = nearest(env_id, gymnasium.registry)
    raise InputError(
        f"env.id: no environment '{env_id}'.{did_you_mean(suggestion and current_id(suggestion))} "
        "For your own, write module:Id-v0 or module:callable."
    )


def register_dm_control(env_id: str) -> None:
    for module in ("dm_control", "shimmy"):
        require_extra(module, "dmc", f"env.id: {env_id}")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="glfw")  # with no display, on importing
        importlib.import_module("shimmy")


def current_id(env_id: str) -> str | None:
    try:
        namespace, name, _ = registration.parse_env_id(env_id)
    except gymnasium.error.Error:
        return None
    current = registration.get_env_id(
        namespace, name, registration.find_highest_version(namespace, name)
    )
    return current if current in gymnasium.registry else None


def load_creator(spec: registration.EnvSpec) -> Callable[..., Any]:
    entry_point = spec.entry_point
    if getattr(entry_point, "__module__", None) == "gymnasium.envs":
        # Gymnasium keeps some retired ids registered, with a stub that raises ImportError.
        current = current_id(spec.id)
        hint = f" The current id is {current}." if current != spec.id else ""
        raise InputError(f"env.id: '{spec.id}' is retired.{hint}")
    if callable(entry_point):
        return entry_point
    module, _, name = str(entry_point).partition(":")
    if module.startswith("gymnasium.envs.mujoco"):
        require_extra("mujoco", "mujoco", f"env.id: {spec.id}")
    if module.startswith("gymnasium.envs.box2d"):
        require_extra("Box2D", "box2d", f"env.id: {spec.id}")
    try:
        import_module(module, "env.id")
    except UserCodeError as error:
        if isinstance(error.__cause__, gymnasium.error.DependencyNotInstalled):
            raise InputError(
                f"env.id: {spec.id} needs a missing package. {error.__cause__}"
            ) from None
        raise
    return find_callable(f"{module}:{name}", "env.id")
