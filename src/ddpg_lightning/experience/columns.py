"""A ring of rows in named columns, which takes memory only as it fills."""

from typing import Any

import numpy as np

# A checkpoint holds a column in pieces, so that loading frees one before it copies the next. The
# C library gives memory of this size straight back to the system.
PIECE_BYTES = 2**25 + 2**20
GROWTH = 1 + 1 / 16


class Columns:
    """A ring buffer of named columns. Rows are numbered from the first ever added."""

    def __init__(self, capacity: int, **kinds: Any) -> None:
        """A kind is a dtype, or (dtype, width)."""
        self.capacity, self.added = capacity, 0
        dtypes = {name: np.dtype(kind) for name, kind in kinds.items()}
        self.arrays = {name: np.zeros((0, *each.shape), each.base) for name, each in dtypes.items()}
        self.row_bytes = sum(each.itemsize for each in dtypes.values())

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A row that is still to come gives some finite value."""
        slots = rows % self.capacity if self.added > self.capacity else rows
        return self.arrays[name].take(slots, axis=0, mode="clip")

    def append(self, **columns: Any) -> None:
        count = len(next(iter(columns.values())))
        self.added += count
        held, kept = len(self), min(count, self.capacity)
        slots: slice | np.ndarray = slice(self.added - count, self.added)
        if self.added > self.capacity:
            slots = np.arange(self.added - kept, self.added) % self.capacity
        for name, values in columns.items():
            if held > len(self.arrays[name]):
                self.grow(name, held)
            self.arrays[name][slots] = values[count - kept :]

    def put(self, name: str, first: int, values: np.ndarray) -> None:
        """Into rows that have been added. Those that are gone are passed over."""
        rows = first + np.arange(len(values))
        is_held = rows >= self.added - len(self)
        self.arrays[name][rows[is_held] % self.capacity] = values[is_held]

    def grow(self, name: str, rows: int) -> None:
        length, *width = self.arrays[name].shape
        if rows > length:
            shape = min(self.capacity, max(rows, int(length * GROWTH))), *width
            array = self.arrays.pop(name)  # on Python 3.14, only its sole holder may resize it
            try:
                array.resize(shape)  # the system moves its pages, with no copy
            except ValueError:  # something still looks at it, such as a checkpoint being written
                array = np.pad(array, [(0, shape[0] - length), *[(0, 0)] * len(width)])
            finally:
                self.arrays[name] = array

    def state_dict(self) -> dict[str, Any]:
        import torch  # a worker imports this module, and must do without

        pieces = {}
        for name, array in sorted(self.arrays.items()):
            filled = array[: len(self)]
            parts = np.array_split(filled, max(1, filled.nbytes // PIECE_BYTES))
            pieces[name] = [torch.from_numpy(part) for part in parts]
        return {"capacity": self.capacity, "added": self.added, "pieces": pieces}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Moves the rows out of `state`. A ring that has wrapped round keeps its capacity."""
        self.added = state["added"]
        has_wrapped = self.added > state["capacity"]
        self.capacity = state["capacity"] if has_wrapped else max(self.capacity, self.added)
        for name, pieces in state["pieces"].items():
            start = 0
            while pieces and name in self.arrays:  # a resumed run may have dropped a column
                piece = pieces.pop(0).cpu().numpy()
                self.grow(name, start + len(piece))
                self.arrays[name][start : start + len(piece)] = piece
                start += len(piece)
