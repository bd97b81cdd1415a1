"""The user's modules that configs name: checking that they exist, and sending them to Ray."""

import glob
import importlib.machinery
import importlib.util
import os
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ddpg_lightning.config.plugins import GIVEN
from ddpg_lightning.config.values import OWN_NAME
from ddpg_lightning.envs.wrapping import modules_named
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import MANIFEST_NAME
from ddpg_lightning.studies.settings import Settings, flatten

_KEYS = ("env.id", *(f"{part}.name" for part in GIVEN))


def locate_modules(configs: Iterable[dict[str, Any]]) -> list[Path]:
    """The file or folder of each top-level module named. None of them is imported."""
    named = {
        name.partition(":")[0].partition(".")[0]: key
        for settings in map(flatten, configs)
        for name, key in _own_names(settings)
    }
    return [path for name, key in named.items() for path in _locate(name, key)]


def _own_names(settings: Settings) -> Iterator[tuple[str, str]]:
    yield from ((settings[key], key) for key in _KEYS if ":" in settings[key])
    for key in "env.wrappers", "evaluation.env.wrappers":
        yield from ((name, key) for name in modules_named(settings.get(key) or []))
    for key, value in settings.items():
        if key.startswith("env.metrics.") and OWN_NAME.fullmatch(value):
            yield value, key
    for key in "baseline", "imitate", "data.reward":
        if OWN_NAME.fullmatch(settings.get(key) or ""):
            yield settings[key], key


def runtime_env(modules: list[Path], study: Path) -> dict[str, Any]:
    """Returns the files that Ray must send. Installed packages are assumed on every node."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sys.base_prefix + "/lib"]
    own = [path for path in modules if not any(map(path.is_relative_to, installed))]
    here = Path.cwd()
    environment: dict[str, Any] = {}
    # One in the working folder goes with it: a copy sent alone would hide that, and lack its data.
    if elsewhere := [str(path) for path in own if path.parent != here]:
        environment["py_modules"] = elsewhere
    if any(path.is_relative_to(here) for path in own):
        # The module may import its neighbours, or read data files beside it.
        bulky = [path.relative_to(here) for path in _bulky_folders(here, study.absolute())]
        # Not ".*", which Ray would match with ".", the folder itself.
        excludes = [".?*", "__pycache__", *(f"/{glob.escape(str(path))}/" for path in bulky)]
        environment |= {"working_dir": str(here), "excludes": excludes}
    return environment


def _locate(name: str, key: str) -> list[Path]:
    spec = importlib.machinery.PathFinder.find_spec(name, [os.getcwd(), *sys.path])
    spec = spec or (importlib.util.find_spec(name) if name else None)
    if spec is None:
        raise InputError(
            f"{key} names the module {name!r}, which is neither in the working folder nor "
            "installed."
        )
    file = [spec.origin] if spec.origin and spec.has_location else []
    return [Path(place).absolute() for place in spec.submodule_search_locations or file]


def _bulky_folders(root: Path, study: Path) -> Iterator[Path]:
    """Yields the folders that no worker needs: studies, runs and virtual environments."""
    for parent, children, files in os.walk(root):
        folder = Path(parent)
        is_bulky = MANIFEST_NAME in files or "pyvenv.cfg" in files or RunFolder(folder).holds_run()
        if folder != root and (is_bulky or folder == study):
            children.clear()
            yield folder
        children[:] = [name for name in children if not name.startswith(".")]
