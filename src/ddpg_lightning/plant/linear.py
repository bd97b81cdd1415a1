"""Linear (ARX) models: the quick form of the fit, which needs no torch."""

from typing import NamedTuple

import numpy as np

from ddpg_lightning.plant.model import Ensemble, free_run
from ddpg_lightning.plant.series import Series

HISTORIES, RIDGES = (1, 2, 4, 8, 16, 32), (1e-7, 1e-3)
MOST_STEPS, SCORED_STARTS, LONGEST_HORIZON = 20_000, 250, 32
STEPS_PER_FEATURE = 5
WORTHWHILE = 1.03  # a longer history must divide the error by this


class LinearFit(NamedTuple):
    model: Ensemble
    history: int
    errors: dict[int, float]  # by history: the held-out error, as a share of "no change"


def ridge(x: np.ndarray, y: np.ndarray, is_used: np.ndarray, strength: float) -> Ensemble:
    """Least squares for each member, on the rows that `is_used`, [members, N], gives it."""
    weights, biases = [], []
    for rows in is_used:
        mean = x[rows].mean(axis=0)
        centred = x[rows] - mean
        gram = centred.T @ centred + strength * len(centred) * np.eye(len(mean))
        weights.append(np.linalg.solve(gram, centred.T @ y[rows]))
        biases.append(y[rows].mean(axis=0) - mean @ weights[-1])
    return Ensemble(np.array(weights), np.array(biases)[:, None])


def horizon_of(series: Series) -> int:
    """The steps over which predictions are scored."""
    return int(min(LONGEST_HORIZON, series.lengths.max()))


def held_out_error(
    model: Ensemble | None, series: Series, history: int, horizon: int
) -> np.ndarray:
    """Each output's root mean square error in free runs, standardised. None is "no change"."""
    starts = series.sample(SCORED_STARTS)
    rows, exists = series.ahead(starts, horizon)
    if model is None:
        predicted = series.outputs[starts][:, None]
    else:
        predicted = free_run(model, series, history, starts, horizon)
    counts = (series.is_held_out[:, rows] & exists)[..., None]
    squares = counts * np.square(predicted - series.outputs[rows + 1])
    errors: np.ndarray = np.sqrt(squares.sum(axis=(0, 1, 2)) / counts.sum())
    return errors


def relative_error(errors: np.ndarray, unchanged: np.ndarray) -> float:
    """The mean share of the error of "no change", over the outputs that do change."""
    changes = unchanged > 0
    return float((errors[changes] / unchanged[changes]).mean()) if changes.any() else 0.0


def fit_linear(
    series: Series, histories: tuple[int, ...] = HISTORIES, horizon: int | None = None
) -> LinearFit:
    """Takes the shortest history whose held-out error is about the least."""
    horizon, rows = horizon or horizon_of(series), series.sample(MOST_STEPS)
    unchanged = held_out_error(None, series, 1, horizon)
    changes, is_used = series.outputs[rows + 1] - series.outputs[rows], ~series.is_held_out[:, rows]
    models, errors = {}, dict[int, float]()
    for history in histories:
        x = series.features(rows, history)
        is_too_long = history > series.lengths.max() / 2 or STEPS_PER_FEATURE * x.shape[1] > len(x)
        if errors and is_too_long:
            break
        for strength in RIDGES:
            model = ridge(x, changes, is_used, strength)
            error = relative_error(held_out_error(model, series, history, horizon), unchanged)
            if error < errors.get(history, np.inf):
                models[history], errors[history] = model, error
    enough = WORTHWHILE * min(errors.values()) + 1e-3
    history = next(each for each, error in errors.items() if error <= enough)
    return LinearFit(models[history], history, errors)
