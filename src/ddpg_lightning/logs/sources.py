"""Finds the files and datasets that `data` names."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.config.plugins import find_callable
from ddpg_lightning.config.schema import DataConfig
from ddpg_lightning.errors import InputError, require_extra

MINARI = "minari:"
EXCEL, PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
SUFFIXES = ".csv", ".tsv", *EXCEL, *PARQUET
HIDDEN = ".", "~$"  # Excel keeps a lock file beside an open workbook
MOST_BYTES = 10**9


def check_data(data: DataConfig) -> None:
    """Refuses a missing file, extra or reward function, before a slow simulator is built."""
    find_sources(data.files)
    if data.files and data.reward:
        find_callable(data.reward, "data.reward")


def find_sources(names: Sequence[str]) -> list[Path | str]:
    """Returns files as paths, and Minari's datasets as text. One named twice counts once."""
    found: dict[str, Path | str] = {}
    for name in names:
        path = Path(name).expanduser()
        if name.startswith(MINARI) or os.path.isfile(path / "data" / "metadata.json"):
            require_extra("minari", "minari", "a Minari dataset")
            found[name] = name.removeprefix(MINARI)
            continue
        if os.path.isdir(path):
            files = [each for each in path.iterdir() if each.suffix.lower() in SUFFIXES]
        else:
            files = [path] if os.path.exists(path) else list(map(Path, glob.glob(str(path))))
        files = [each for each in files if each == path or not each.name.startswith(HIDDEN)]
        if not (files := sorted(filter(Path.is_file, files))):
            raise InputError(f"data: there is no log file at '{name}', from the working folder")
        for each in files:
            if each.suffix.lower() in EXCEL:
                require_extra("python_calamine", "excel", f"data: {each}")
            if each.suffix.lower() in PARQUET:
                require_extra("pyarrow", "parquet", f"data: {each}")
        found |= {os.path.realpath(each): each for each in files}
    size = sum(each.stat().st_size for each in found.values() if isinstance(each, Path))
    if size > MOST_BYTES:
        raise InputError(
            f"data: the files hold {size / 1e9:,.1f} GB, and {MOST_BYTES / 1e9:g} GB is the limit"
        )
    return list(found.values())


def refuse_more_steps(steps: int, capacity: int) -> None:
    if steps > capacity:
        raise InputError(
            f"data: the logs have {steps:,} steps or more, and the replay holds {capacity:,}. "
            "Raise replay.capacity, or give fewer."
        )
