"""Episodes as one table of standardised rows, from which models read histories."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

# Recent steps are read singly, and older ones as means over these spans.
LAG_EDGES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# Of an observation that is tested in a run. More would outnumber the steps, and fill the memory.
MOST_COMPONENTS = 400
FOLDS, STRETCHES_PER_FOLD, LONGEST_STRETCH = 7, 4, 100
SEGMENT, MOST_FITTED = 200, 30_000  # steps
OFFSET_SHARE = 0.95  # the rest tells the effect of an input that is constant within a segment
DOUBT_STEPS = 3  # a mean of few steps is shrunk, as if there were this many more of 0

Episode = tuple[np.ndarray, np.ndarray]
"""What is to be predicted, [T + 1, outputs], and what drives it, such as actions, [T, inputs]."""


def lag_spans(history: int) -> list[tuple[int, int]]:
    return [span for span in itertools.pairwise(LAG_EDGES) if span[1] <= history]


@functools.cache
def averaging(history: int) -> np.ndarray:
    lags = np.arange(history)
    return np.array([((a <= lags) & (lags < b)) / (b - a) for a, b in lag_spans(history)])


def features(window: np.ndarray) -> np.ndarray:
    """[..., history, columns], newest first → [..., spans × columns]."""
    means: np.ndarray = averaging(window.shape[-2]) @ window
    return means.reshape(*window.shape[:-2], -1)


def pushed(window: np.ndarray, newest: np.ndarray) -> np.ndarray:
    return np.concatenate([newest[..., None, :], window[..., :-1, :]], axis=-2)


def moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation, which is 1 for a constant."""
    return columns.mean(axis=0), np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)


class Series:
    """A row holds the outputs and the inputs applied there. An episode's last row is no step."""

    def __init__(self, episodes: Sequence[Episode], has_offsets: bool = False) -> None:
        """With `has_offsets`, each segment may have a constant disturbance that is not measured.

        A model that had to infer it from the history would mistake its own errors for one, and
        drift under other actions than the logged ones.
        """
        self.has_offsets = has_offsets
        outputs = np.concatenate([each for each, _ in episodes], dtype=float)
        inputs = np.concatenate([np.vstack([each, each[-1:]]) for _, each in episodes], dtype=float)
        self.centre, self.scale = moments(outputs)
        self.input_centre, self.input_scale = moments(inputs)
        self.outputs = (outputs - self.centre) / self.scale
        # One more column marks the unknown inputs before an episode, and one more row holds those.
        self.inputs = np.pad((inputs - self.input_centre) / self.input_scale, (0, 1))
        self.inputs[-1, -1] = 1
        self.lengths = np.array([len(each) for _, each in episodes])
        stops = np.cumsum(self.lengths + 1)
        self.first = (stops - self.lengths - 1).repeat(self.lengths + 1)  # of each row's episode
        self.last = (stops - 1).repeat(self.lengths + 1)
        rows = np.arange(len(outputs))
        self.steps = rows[rows < self.last]
        size = np.ceil((self.last - self.first + 1) / np.ceil((self.last - self.first) / SEGMENT))
        self.segment = np.cumsum((rows - self.first) % size == 0) - 1
        order = np.random.default_rng(0).permutation(self.segment[-1] + 1)[self.segment[self.steps]]
        order[-MOST_FITTED // 3 :] = -1
        # The steps that are fitted: the latest, and whole segments from all over the series.
        self.fitted = np.sort(self.steps[order.argsort(kind="stable")[:MOST_FITTED]])
        self.stretch = int(np.clip(len(rows) // (FOLDS * STRETCHES_PER_FOLD), 1, LONGEST_STRETCH))
        # [members, rows]: each member of an ensemble is fitted without two folds of stretches.
        self.is_held_out = (rows // self.stretch - np.arange(FOLDS)[:, None]) % FOLDS < 2

    def output_window(self, rows: np.ndarray, history: int) -> np.ndarray:
        earlier = rows[..., None] - np.arange(history)
        return self.outputs[np.maximum(earlier, self.first[rows][..., None])]

    def input_window(self, rows: np.ndarray, history: int) -> np.ndarray:
        earlier = rows[..., None] - np.arange(history)
        return self.inputs[np.where(earlier < self.first[rows][..., None], -1, earlier)]

    def features(self, rows: np.ndarray, history: int) -> np.ndarray:
        windows = self.output_window(rows, history), self.input_window(rows, history)
        return np.concatenate([features(each) for each in windows], axis=-1)

    def ahead(self, starts: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray]:
        """The steps from each start on, [starts, horizon], and whether its episode has them."""
        rows, last = starts[:, None] + np.arange(horizon), self.last[starts][:, None]
        return np.minimum(rows, last - 1), rows < last

    def sample(self, most: int) -> np.ndarray:
        """Returns a fixed random sample of the steps, in order."""
        return np.sort(np.random.default_rng(0).permutation(self.steps)[:most])

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """What each segment's disturbance accounts for, of [..., fitted steps, columns]."""
        _, firsts, counts = np.unique(self.segment[self.fitted], True, return_counts=True)
        means: np.ndarray = np.add.reduceat(values, firsts, axis=-2) / counts[:, None]
        means *= np.minimum(OFFSET_SHARE, counts / (counts + DOUBT_STEPS))[:, None]
        return self.has_offsets * means.repeat(counts, axis=-2)

    def changes(self, rows: np.ndarray) -> np.ndarray:
        changes: np.ndarray = self.outputs[rows + 1] - self.outputs[rows]
        return changes
