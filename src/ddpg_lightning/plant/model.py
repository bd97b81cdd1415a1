"""An ensemble of fitted functions, and its free-running predictions, in NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddpg_lightning.plant.series import Series, features, pushed

# In standard deviations. It keeps the predictions of an unstable model finite.
FARTHEST = 30.0
OBSERVED_STEPS, DOUBT_STEPS = 24, 2


class Ensemble(NamedTuple):
    """Each member is a linear function, plus an ELU network if there are layers."""

    weights: np.ndarray  # [members, inputs, outputs]
    bias: np.ndarray  # [members, 1, outputs]
    layers: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # weights and biases, shaped as those

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """[N, inputs] or [members, N, inputs] → [members, N, outputs]."""
        outputs: np.ndarray = inputs @ self.weights + self.bias
        for weights, bias in self.layers[:-1]:
            inputs = inputs @ weights + bias
            inputs = np.maximum(inputs, np.expm1(np.minimum(inputs, 0)))
        for weights, bias in self.layers[-1:]:
            outputs += inputs @ weights + bias
        return outputs

    def take(self, members: Sequence[int]) -> "Ensemble":
        rows = list(members)
        layers = [(weights[rows], bias[rows]) for weights, bias in self.layers]
        return Ensemble(self.weights[rows], self.bias[rows], layers)

    def with_linear_members(self) -> "Ensemble":
        """Returns these members, followed by a copy of each without its network."""
        doubled = self.take([*range(len(self.weights))] * 2)
        for array in doubled.layers[-1]:
            array[len(self.weights) :] = 0
        return doubled


def free_run(
    model: Ensemble,
    series: Series,
    history: int,
    starts: np.ndarray,
    horizon: int,
    offsets: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Predicts from the history at each start and the inputs after it, [members, starts, horizon,
    outputs]. The model gives the change of the outputs, from `Series.features`."""
    window = series.output_window(starts, history)[None].repeat(len(model.weights), axis=0)
    predictions = []
    for rows in series.ahead(starts, horizon)[0].T:
        inputs = features(series.input_window(rows, history))[None].repeat(len(window), axis=0)
        change = model(np.concatenate([features(window), inputs], axis=-1))
        predictions.append((window[:, :, 0] + change + offsets).clip(-FARTHEST, FARTHEST))
        window = pushed(window, predictions[-1])
    return np.stack(predictions, axis=2)


def residuals(model: Ensemble, series: Series, history: int, rows: np.ndarray) -> np.ndarray:
    """What each member fails to predict of these steps, [members, rows, outputs]."""
    left: np.ndarray = series.changes(rows) - model(series.features(rows, history))
    return left


def recent_offsets(model: Ensemble, series: Series, history: int, starts: np.ndarray) -> np.ndarray:
    """A disturbance observer: the mean residual of the steps before each start."""
    earlier = starts[:, None] - 1 - np.arange(OBSERVED_STEPS)
    exists = earlier >= series.first[starts][:, None]
    rows, places = np.unique(np.where(exists, earlier, 0), return_inverse=True)
    left = residuals(model, series, history, rows)[:, places] * exists[..., None]
    offsets: np.ndarray = left.sum(axis=2) / (exists.sum(axis=1)[:, None] + DOUBT_STEPS)
    return offsets


def free_runs(
    model: Ensemble, series: Series, history: int, starts: np.ndarray, horizon: int
) -> list[np.ndarray]:
    """Returns free runs without and with the disturbance observer, which may only add noise."""
    offsets: list[np.ndarray | float] = [0.0]
    offsets += [recent_offsets(model, series, history, starts)] if series.has_offsets else []
    return [free_run(model, series, history, starts, horizon, each) for each in offsets]
