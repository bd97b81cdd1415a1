"""A run's files as bytes, for machines that share no disk."""

import contextlib
from pathlib import Path

from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.workers.jobs import log_of

Files = dict[str, bytes]
_LOG = "../log"


def pack(run_folder: Path) -> Files:
    """Reads a run's files. The checkpoint comes first, so that the logs reach at least as far."""
    checkpoint = RunFolder(run_folder).checkpoint
    files = {checkpoint.name: checkpoint.read_bytes()} if checkpoint.exists() else {}
    paths = {path.relative_to(run_folder).as_posix(): path for path in run_folder.rglob("*")}
    for name, path in (paths | {_LOG: log_of(run_folder)}).items():
        if name not in files and path.is_file() and not path.name.startswith("."):
            with contextlib.suppress(FileNotFoundError):
                files[name] = path.read_bytes()
    return files


def unpack(files: Files, run_folder: Path) -> None:
    """Writes the files in a run's own order, so that a kill midway leaves a resumable run."""
    folder = RunFolder(run_folder)
    paths = {name: log_of(run_folder) if name == _LOG else run_folder / name for name in files}
    order = {folder.config: -1, folder.checkpoint: 1, folder.summary: 2}
    for name in sorted(files, key=lambda name: order.get(paths[name], 0)):
        paths[name].parent.mkdir(parents=True, exist_ok=True)
        write_atomically(paths[name], files[name])
