"""How much of an action's movement may be an artefact of rounding in the logs."""

import numpy as np

from ddpg_lightning.plant.series import Series

FEWEST_REPEATS = 0.02  # the share of steps at which a rounded column stays as it was
# An input with fewer values, or that changes at fewer of the steps, is taken to be set exactly.
FEWEST_LEVELS, FEWEST_CHANGES = 3, 0.2
MARGIN = 1.75  # on a rounding error's variance, which also covers a historian's deadband
MOST_ERROR = 0.97  # of the variance that a column does not share with the others
CHANCE = 4.0  # a squared t statistic


def quanta(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The resolution of each output and of each input, standardised. It is 0 where none shows."""
    rows = series.steps[series.steps > series.first[series.steps]]
    outputs, inputs = (
        np.array([quantum(each[rows], each[rows - 1], is_input) for each in table.T])
        for table, is_input in ((series.outputs, False), (series.inputs, True))
    )
    return outputs, inputs


def quantum(values: np.ndarray, before: np.ndarray, is_input: bool) -> float:
    """Estimates a column's resolution from its smallest changes, or returns 0 if none shows."""
    changes = np.abs(values - before)[values != before]
    is_set = len(changes) < FEWEST_CHANGES * len(values) or len(np.unique(values)) < FEWEST_LEVELS
    is_rounded = 0 < len(changes) <= (1 - FEWEST_REPEATS) * len(values)
    return float(np.quantile(changes, 0.01)) if is_rounded and not (is_input and is_set) else 0.0


def rounding_variance(x: np.ndarray, y: np.ndarray, of_x: np.ndarray, of_y: float) -> float:
    """The residual variance that these quanta would leave, were `y` linear in the unrounded `x`.

    Rounding to q is an error of variance q² / 12. If that is a share r of what is new in a column,
    regression understates its gain by 1 − r, and leaves r / (1 − r) times what the column explains.
    """
    x, y = x - x.mean(axis=0), y - y.mean()
    inverse = np.linalg.inv(x.T @ x / len(x) + 1e-9 * np.eye(x.shape[1]))
    gains, new = inverse @ (x.T @ y) / len(x), 1 / np.diag(inverse)
    explained = np.maximum(gains**2 * new - CHANCE * (y - x @ gains).var() / len(x), 0)
    shares = np.minimum(MARGIN * of_x**2 / 12 / new, MOST_ERROR)
    return float(explained @ (shares / (1 - shares)) + MARGIN * of_y**2 / 12)
