"""steps.csv: each step on real equipment, on disk before the next is taken."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.storage.atomic import write_atomically, writing
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.text import distinct_names

PLACE = "player", "episode", "step"


class StepLog:
    """Writes steps in the form that `data` reads.

    The last row holds only the latest observation.
    """

    def __init__(
        self, path: Path, names: Sequence[str], actions: Sequence[str], keys: Sequence[str]
    ) -> None:
        """`keys` are those of `info` that are kept. The file may lack the last of them."""
        self.path, self.keys = path, keys
        self.cuts = np.cumsum([len(PLACE), len(names), len(actions), 1, 1])
        header = distinct_names([*PLACE, *names, *actions, "reward", "terminated", *keys])
        widths = range(len(header), self.cuts[-1] - 1, -1)
        self.headers = [csv_text([header[:width]]).removesuffix("\n") for width in widths]
        self.header = self.headers[0]  # as the file has it
        self.episodes: dict[int, Episodes] = {}  # by number
        self.begun = 0
        self.last_player: int | None = None  # in the file as it was found
        if path.exists():
            self.read()

    @property
    def steps(self) -> int:
        return sum(len(each.rewards) for each in self.episodes.values())

    def begin(self, player: int, observation: np.ndarray) -> None:
        if self.header != self.headers[0]:
            rows = self.path.read_bytes().removeprefix(self.header.encode())
            self.header = self.headers[0]
            write_atomically(self.path, self.header.encode() + rows)
        self.begun += 1
        self.place, self.rows = (player, self.begun), list[list[float]]()
        self.write("" if self.path.exists() else self.header, observation)

    def add(self, outcome: Iterable[Any], observation: np.ndarray) -> None:
        """Logs a step. `outcome` is the action, reward, termination and each key's value."""
        cells = [np.nan if each is None else float(each) for each in outcome]
        self.rows[-1] += cells
        self.write("".join("," if np.isnan(x) else f",{x!r}" for x in cells), observation)

    def write(self, ending: str, observation: np.ndarray) -> None:
        self.rows.append([*self.place, len(self.rows), *observation.tolist()])
        with writing(self.path), self.path.open("ab") as file:
            file.write(f"{ending}\n{','.join(map(repr, self.rows[-1]))}".encode())
            file.flush()
            os.fsync(file.fileno())

    def end(self) -> None:
        self.keep(self.rows)

    def keep(self, rows: list[list[float]]) -> None:
        """Keeps one episode's rows, of which a power cut may have left the last incomplete."""
        *steps, last = [row for row in rows if len(row) >= self.cuts[1]] or [[]]
        if steps:
            _, seen, actions, rewards, ended, others = np.split(np.array(steps), self.cuts, axis=1)
            seen = np.vstack([seen, last[self.cuts[0] : self.cuts[1]]])
            infos = dict(zip(self.keys, others.T, strict=False))
            episode = Episodes.one(seen, actions, rewards[:, 0], bool(ended[-1, 0]), infos)
            self.episodes[int(last[1])] = episode

    def read(self) -> None:
        text = self.path.read_text("utf-8", "replace")
        by_episode: dict[int, list[list[float]]] = {}
        try:
            self.header = next(filter(text.startswith, self.headers), self.header)
            if not text.startswith(self.header):
                raise ValueError(f"its header is not {self.header:.200}")
            for line in text.removeprefix(self.header).splitlines():
                cells = line.rstrip("+-e").split(",")  # where a number was torn
                if len(cells) >= self.cuts[1] and cells[self.cuts[1] - 1]:
                    row = [float(cell or "nan") for cell in cells]
                    by_episode.setdefault(int(row[1]), []).append(row)
                    self.last_player = int(row[0])
            for rows in by_episode.values():
                self.keep(rows)
        except ValueError as error:
            raise InputError(f"{self.path} is not as this run wrote it: {error}") from None
        self.begun = max(by_episode, default=0)
