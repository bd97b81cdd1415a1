"""Whether episodes show what an input does: it must vary by itself, and the outputs must follow."""

from typing import NamedTuple

import numpy as np

from ddpg_lightning.plant.linear import MOST_STEPS, STEPS_PER_FEATURE, horizon_of, ridge
from ddpg_lightning.plant.rounding import quanta, rounding_variance
from ddpg_lightning.plant.series import Series, features

CONTROLLER_HISTORY, EFFECT_HISTORY, RANDOM_FEATURES = 4, 16, 200
FEWEST_FREE_STEPS = 100
# Of the t statistic. It is the largest over all outputs and horizons, so the usual 2 is too few.
SIGNIFICANT = 4.5


class Excitation(NamedTuple):
    share: float  # of the input's moves, by root mean square, that no feedback law explains
    effect: float  # the largest t statistic of that part's effect on a later output


def excitation(series: Series, column: int, actions: int, is_exact: bool = False) -> Excitation:
    """Measures how one input is excited. The first `actions` are actions, others disturbances.

    Unless the series `is_exact`, its controller may have acted on finer values than it holds.
    """
    rows = series.sample(MOST_STEPS)
    is_late = rows - series.first[rows] >= CONTROLLER_HISTORY
    rows = rows[is_late] if is_late.mean() > 0.5 else rows
    window = series.input_window(rows, CONTROLLER_HISTORY + 1)
    applied = window[:, 0, column]
    if not (moves := (applied - window[:, 1, column]).std()):
        return Excitation(0.0, 0.0)
    outputs = series.output_window(rows, CONTROLLER_HISTORY + 1)
    # Two actions that always move together cannot be told apart either.
    others = np.delete(window[:, 0], column, axis=1)
    known = np.hstack([others, *(each.reshape(len(rows), -1) for each in (outputs, window[:, 1:]))])
    now = np.hstack([outputs[:, 0], window[:, 0, actions:]])
    curved = np.hstack([known, random_features(now, len(rows))])

    # A controller at its limit follows another law, and so may one that has just left it.
    past = window[:, :, column]
    is_free = ((applied.min() < past) & (past < applied.max())).all(axis=1)
    free_moves = (applied - window[:, 1, column])[is_free]
    of_outputs, of_inputs = (each * (not is_exact) for each in quanta(series))
    lagged = np.tile(of_outputs, CONTROLLER_HISTORY + 1), np.tile(of_inputs, CONTROLLER_HISTORY)
    rounding = np.concatenate([np.delete(of_inputs, column), *lagged]), of_inputs[column]

    def own(x: np.ndarray, used: np.ndarray | slice) -> float:
        left = unexplained(x[used], applied[used]).var()
        return float(max(left - rounding_variance(known[used], applied[used], *rounding), 0) ** 0.5)

    shares = [own(x, slice(None)) / moves for x in (known, curved)]
    if is_free.sum() >= max(FEWEST_FREE_STEPS, 2 * known.shape[1]) and free_moves.std():
        shares.append(own(known, is_free) / free_moves.std())

    later = series.outputs[series.ahead(rows, horizon_of(series))[0] + 1].reshape(len(rows), -1)
    left = unexplained(curved, np.column_stack([applied, later]))
    sizes = np.linalg.norm(left, axis=0) + 1e-5 * np.sqrt(len(rows))
    correlation = np.abs(left[:, 0] @ left[:, 1:] / (sizes[0] * sizes[1:])).max()
    freedom = max(len(rows) - curved.shape[1], 0)
    effect = correlation * np.sqrt(freedom / (1 - correlation**2))
    return Excitation(float(min(shares)), max(float(effect), lasting_effect(series, rows, column)))


def lasting_effect(series: Series, rows: np.ndarray, column: int) -> float:
    """By how much an input's history explains the outputs' changes, on the scale of a t statistic.

    A step test has too few moves for the effect of each to stand out, but each lasts.
    """
    window = series.input_window(rows, EFFECT_HISTORY)
    own, others = features(window[..., [column]]), features(np.delete(window, column, axis=2))
    known = np.hstack([features(series.output_window(rows, EFFECT_HISTORY)), others])
    without, full = (
        np.square(unexplained(x, series.changes(rows))).mean(axis=0) + 1e-10
        for x in (known, np.hstack([known, own]))
    )
    freedom = max(len(rows) - known.shape[1] - own.shape[1], 0)
    return float(np.sqrt(max(freedom * (without / full - 1).max() - 2 * own.shape[1], 0)))


def random_features(x: np.ndarray, rows: int) -> np.ndarray:
    """Fixed nonlinear functions of standardised columns, as many as `rows` steps can fit."""
    rng, count = np.random.default_rng(0), min(RANDOM_FEATURES, rows // (4 * STEPS_PER_FEATURE))
    weights = rng.normal(size=(x.shape[1], count)) * 1.5 / np.sqrt(x.shape[1])
    curves: np.ndarray = np.tanh(x @ weights + rng.normal(size=count))
    return curves


def unexplained(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The residuals of a linear regression."""
    model = ridge(x, y.reshape(len(y), -1), np.ones((1, len(y)), bool), 1e-9)
    residuals: np.ndarray = y - model(x)[0].reshape(y.shape)
    return residuals
