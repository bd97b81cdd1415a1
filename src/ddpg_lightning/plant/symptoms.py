"""Tests episodes for two causes of not learning: an action with no effect, and hidden state."""

import numpy as np

from ddpg_lightning.plant.excitation import SIGNIFICANT, excitation, random_features, unexplained
from ddpg_lightning.plant.fitting import fit_model
from ddpg_lightning.plant.linear import fit_linear, held_out_error
from ddpg_lightning.plant.series import LAG_EDGES, Series, moments

MOST_ROWS, MOST_PRODUCTS, MOST_FEATURES = 3000, 32, 400
HISTORIES, UPDATES = (2, 4, 8, 16), 3000
# In the error of predicting "no change": what the past must take off, besides halving the error.
LEAST_GAIN = 0.3


def has_effect(series: Series, column: int) -> bool:
    """Whether the part of this input that nothing else foretells is followed by any output.

    It looks at the next step, where the effect may depend on the state, and then at later ones.
    """
    rows = series.sample(MOST_ROWS)
    now, inputs = series.outputs[rows], series.input_window(rows, 2)
    change = now - series.output_window(rows, 2)[:, 1]  # which stands in for any hidden speed
    state = np.hstack([now, change / moments(change)[1]])
    others = np.delete(inputs[:, 0], column, axis=1)
    known = np.hstack([state, others, inputs[:, 1], random_features(state / 2, len(rows))])
    left = unexplained(known, np.column_stack([inputs[:, 0, column], series.outputs[rows + 1]]))
    free, surprises = left[:, :1], left[:, 1:]
    causes = np.hstack([free, free * free - np.mean(free * free), free * now[:, :MOST_PRODUCTS]])
    # White's t statistic, since an output's noise may vary with the state.
    errors = np.sqrt(np.square(causes).T @ (np.square(surprises) + 1e-10) + 1e-300)
    if np.abs(causes.T @ surprises / errors).max() > SIGNIFICANT:
        return True
    found = excitation(series, column, series.inputs.shape[1] - 1)
    return found.effect > SIGNIFICANT or not found.share  # one that never varies shows nothing


def helpful_history(series: Series, stack: int, least_share: float) -> tuple[int, float] | None:
    """The shortest history that predicts the next step far better than `stack` steps do, in more
    than this share of the outputs; and the factor by which it divides their error."""
    stack = max(each for each in LAG_EDGES if each <= stack)
    unchanged = held_out_error(None, series, 1, 1)
    varies = unchanged > 1e-6

    def linear_error(history: int) -> np.ndarray:
        return held_out_error(fit_linear(series, (history,), 1).model, series, history, 1)

    def gain(short: np.ndarray, long: np.ndarray) -> float | None:
        helps = varies & (short - long > LEAST_GAIN * unchanged) & (long < short / 2)
        factors = short[helps] / (long + 1e-3 * unchanged)[helps]
        return float(np.median(factors)) if helps.sum() > least_share * varies.sum() else None

    histories = [
        each
        for each in HISTORIES
        if stack < each <= series.lengths.max() / 2
        and series.features(series.steps[:1], each).size <= MOST_FEATURES
    ]
    error, is_linear = linear_error(stack) if histories else unchanged, True
    for history in histories:
        if gain(error, longer := linear_error(history)) and is_linear:
            # The past also helps a linear model of a nonlinear plant, so a network gets its turn.
            fit = fit_model(series, histories=(stack,), horizon=1, updates=UPDATES)
            error, is_linear = np.minimum(error, fit.error), False
        if factor := gain(error, longer):
            return history, factor
    return None
