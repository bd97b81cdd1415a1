"""The files of a run."""

import contextlib
import itertools
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.locks import locked
from ddpg_lightning.text import shell_command
from ddpg_lightning.versions import refuse_newer

STOPPED_BY_SIGNAL = "signal"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "last.ckpt"
        self.policy = self.path / "policy.safetensors"
        self.samples = self.path / "observations-for-export.npy"
        self.plant = self.path / "plant.safetensors"
        self.fit = self.path / "fit.png"
        self.steps, self.real = self.path / "steps.csv", self.path / "real.json"
        self.candidates = self.path / "candidates"
        self.episodes = self.path / "episodes.csv"
        self.evaluations = self.path / "evaluations.csv"
        self.summary = self.path / "summary.json"
        self.tracking = self.path / "tracking.json"
        self.failures = self.path / "failures"
        self.videos = self.path / "videos"

    @classmethod
    def create(cls, config: Config) -> "RunFolder":
        """Make `run_dir`, or else a new folder under runs/."""
        try:
            if config.run_dir:
                folder = cls(config.run_dir)
                folder.path.mkdir(parents=True, exist_ok=True)
                return folder
            Path("runs").mkdir(exist_ok=True)
            task = re.sub(r"[^\w-]+", "-", config.env.id.rpartition(":")[2])
            name = f"{task}-{config.algorithm}-seed{config.seed}-{time.strftime('%Y%m%d-%H%M%S')}"
            for attempt in itertools.count(1):
                folder = cls(Path("runs", name if attempt == 1 else f"{name}-{attempt}"))
                with contextlib.suppress(FileExistsError):
                    folder.path.mkdir()
                    break
            return folder
        except OSError as error:
            raise InputError(
                f"run_dir: cannot create {error.filename}: {error.strerror}. Choose another."
            ) from None

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        """Opens a run's folder, named by its own path or by its checkpoint's."""
        folder = cls(path)
        if folder.path.name == folder.checkpoint.name and os.path.isfile(folder.path):
            folder = cls(folder.path.parent)
        if not os.path.isfile(folder.config):
            raise InputError(f"{folder.path} is not a run folder: it has no config.yaml")
        return folder

    def refuse_overwriting(self) -> None:
        if os.path.exists(self.checkpoint):
            raise InputError(
                f"run_dir: {self.path} already holds a run. Choose another folder, or carry it "
                f"on with {shell_command('--resume', self.path)}"
            )
        if self.holds_run():
            raise InputError(
                f"run_dir: {self.path} already holds a run, or files with a run's names, such "
                "as config.yaml. Choose another folder."
            )

    def holds_run(self) -> bool:
        files = [self.config, self.checkpoint, self.policy, self.episodes, self.summary]
        files += [self.evaluations, self.tracking, self.samples, *self.clips()]
        files += [self.plant, self.fit, self.steps, self.real, self.candidates]
        files += [*self.failures.glob("seed-*.jsonl"), *self.path.glob("e*-whole.csv")]
        return any(os.path.exists(file) for file in [*files, *self.event_files()])

    def event_files(self) -> list[Path]:
        return sorted(self.path.glob("events.out.tfevents.*"))

    def clips(self) -> list[Path]:
        paths = self.videos.glob("step-*")
        return [path for path in paths if re.fullmatch(r"step-\d{9,}\.(gif|mp4)", path.name)]

    def read_summary(self) -> dict[str, Any] | None:
        """The summary of a finished run; None for one that is still to be carried on."""
        try:
            summary = json.loads(self.summary.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            summary = None
        if not isinstance(summary, dict):
            raise InputError(f"{self.summary} is damaged. Delete it and resume the run.")
        refuse_newer("summary", summary.get("version"), self.summary)
        return None if summary.get("stop_reason") == STOPPED_BY_SIGNAL else summary

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.path, f"{self.path} is in use by another process")


def files_to_start_from(source: str) -> tuple[Path, Path | None]:
    """Returns, for `init_from`, the file with the actor and any file with the critics."""
    path = Path(source).expanduser()
    folder = RunFolder(path)
    policy, checkpoint = (folder.policy, folder.checkpoint) if path.is_dir() else (path, path)
    has_critics = checkpoint.suffix == ".ckpt" and checkpoint.is_file()
    if not policy.is_file() and not has_critics:
        raise InputError(f"init_from: {source} is not a run folder, policy file or checkpoint")
    return policy if policy.is_file() else checkpoint, checkpoint if has_critics else None
