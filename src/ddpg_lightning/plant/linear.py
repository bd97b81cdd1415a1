"""Linear (ARX) models: the quick form of the fit, which needs no torch."""

from typing import NamedTuple

import numpy as np

from ddpg_lightning.plant.model import Ensemble, free_runs
from ddpg_lightning.plant.series import Series, features, pushed

HISTORIES, RIDGES = (1, 2, 4, 8, 16, 32), (1e-7, 1e-3)
MOST_STEPS, SCORED_STARTS, LONGEST_HORIZON = 20_000, 250, 32
STEPS_PER_FEATURE, MOST_FEATURES = 5, 400
WORTHWHILE = 1.1  # a longer history must divide the error by this
ANSWER = 0.3  # of its greatest rate, at which a step response has begun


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
    unchanged = [series.outputs[starts][:, None]]
    runs = free_runs(model, series, history, starts, horizon) if model else unchanged
    counts = (series.is_held_out[:, rows] & exists)[..., None]
    squares = [counts * np.square(each - series.outputs[rows + 1]) for each in runs]
    errors: np.ndarray = np.sqrt(np.sum(squares, axis=(1, 2, 3)).min(axis=0) / counts.sum())
    return errors


def relative_error(errors: np.ndarray, unchanged: np.ndarray) -> float:
    """The mean share of the error of "no change", over the outputs that do change."""
    changes = unchanged > 0
    return float((errors[changes] / unchanged[changes]).mean()) if changes.any() else 0.0


def fit_linear(
    series: Series, histories: tuple[int, ...] = HISTORIES, horizon: int | None = None
) -> LinearFit:
    """Takes the shortest history whose held-out error is about the least."""
    horizon, rows = horizon or horizon_of(series), series.fitted
    unchanged = held_out_error(None, series, 1, horizon)
    changes, is_used = series.changes(rows), ~series.is_held_out[:, rows]
    models, errors = {}, dict[int, float]()
    for history in histories:
        size = series.features(rows[:1], history).size
        is_too_wide = size > min(MOST_FEATURES, len(rows) / STEPS_PER_FEATURE)
        if errors and (is_too_wide or history > series.lengths.max() / 2):
            break
        x = series.features(rows, history)
        within = x - series.offsets(x), changes - series.offsets(changes)
        for strength in RIDGES:
            model = ridge(*within, is_used, strength)
            if series.has_offsets:  # which have taken most of the mean
                model.bias[:] += (changes - model(x)).mean(axis=1, keepdims=True)
            error = relative_error(held_out_error(model, series, history, horizon), unchanged)
            if error < errors.get(history, np.inf):
                models[history], errors[history] = model, error
    enough = WORTHWHILE * min(errors.values()) + 1e-3
    history = next(each for each, error in errors.items() if error <= enough)
    return LinearFit(models[history], history, errors)


def dead_time(model: Ensemble, series: Series, history: int, column: int) -> int:
    """The steps before the outputs answer a step in this input, in the mean linear model."""
    weights, size = model.weights.mean(axis=0), series.inputs.shape[1]
    outputs, inputs = np.zeros((history, weights.shape[1])), np.zeros((history, size))
    rates = []
    for _ in range(history):
        inputs = pushed(inputs, np.eye(size)[column])
        change = np.concatenate([features(outputs), features(inputs)]) @ weights
        outputs = pushed(outputs, outputs[0] + change)
        rates.append(np.linalg.norm(change))
    return int(np.argmax(np.array(rates) >= ANSWER * max(rates)))
