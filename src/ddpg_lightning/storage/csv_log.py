"""A CSV file that grows by rows, and outlasts a spreadsheet that holds it open."""

import contextlib
import csv
import logging
from pathlib import Path

from ddpg_lightning.storage.atomic import write_atomically, writing
from ddpg_lightning.storage.csv_text import csv_text

log = logging.getLogger(__name__)


class CsvLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.waiting = ""
        self.width: int | None = None

    def keep_to_header(self) -> None:
        """Limits rows to the header's width, since an earlier release may have had fewer."""
        with (
            contextlib.suppress(OSError),
            self.path.open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            self.width = len(next(csv.reader(file), [])) or None

    def append(self, *cells: float | str | None) -> None:
        was_held = bool(self.waiting)
        self.waiting += csv_text([cells[: self.width]])
        self.flush()
        if self.waiting and not was_held:
            log.warning("%s is open in another program. Its rows wait until it is free.", self.path)

    def flush(self) -> None:
        with writing(self.path):
            try:
                file = self.path.open("ab")
            except PermissionError:  # as Windows gives for a file that is in use
                return
            with file:
                file.write(self.waiting.encode())
        self.waiting = ""

    def close(self) -> None:
        self.flush()
        if self.waiting:
            whole = self.path.with_stem(f"{self.path.stem}-whole")
            write_atomically(whole, self.path.read_bytes() + self.waiting.encode())
            log.warning("%s is still open in another program. %s has every row.", self.path, whole)
