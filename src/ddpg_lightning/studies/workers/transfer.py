"""A run's files as bytes, for machines that share no disk."""

from pathlib import Path

from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.workers.jobs import log_of

Files = dict[str, bytes]
_LOG = "../log"


def pack(run_folder: Path) -> Files:
    paths = {
        path.relative_to(run_folder).as_posix(): path
        for path in run_folder.rglob("*")
        if not path.name.startswith(".")
    }
    paths[_LOG] = log_of(run_folder)
    return {name: path.read_bytes() for name, path in paths.items() if path.is_file()}


def unpack(files: Files, run_folder: Path) -> None:
    """In the order in which a run writes them, so that a kill midway leaves one that resumes."""
    folder = RunFolder(run_folder)
    paths = {name: log_of(run_folder) if name == _LOG else run_folder / name for name in files}
    order = {folder.config: -1, folder.checkpoint: 1, folder.summary: 2}
    for name in sorted(files, key=lambda name: order.get(paths[name], 0)):
        paths[name].parent.mkdir(parents=True, exist_ok=True)
        write_atomically(paths[name], files[name])
