"""Whether logs and a simulator show the same plant, by a quick model of each."""

from collections.abc import Sequence

import numpy as np

from ddpg_lightning.plant.excitation import random_features
from ddpg_lightning.plant.linear import STEPS_PER_FEATURE, ridge
from ddpg_lightning.plant.model import Ensemble
from ddpg_lightning.plant.series import Episode, Series
from ddpg_lightning.text import count_of, one_line

HISTORY, SHIFTS, FEWEST_STEPS, RIDGE = 2, (-2, -1, 1, 2), 100, 1e-5
# Ratios of errors. Each must be reached, since a quick model errs wherever it has seen little.
SHIFT_GAIN, OTHER_LOSS, POOLED_LOSS = 1.3, 3.0, 2.0
LEAST_SHARE = 0.1  # of a step's usual change


def disagreement(
    simulated: Sequence[Episode], logged: Sequence[Episode], names: dict[int, str]
) -> str | None:
    """Describes any clear difference of logs and simulator, in the outputs that `names` has."""
    series, reach = Series([*simulated, *logged]), HISTORY + max(SHIFTS)
    rows = series.steps
    rows = rows[(rows - series.first[rows] >= reach) & (series.last[rows] - rows > max(SHIFTS))]
    is_logged = rows >= sum(len(outputs) for outputs, _ in simulated)
    fewest = int(min(is_logged.sum(), (~is_logged).sum()))
    size = HISTORY * (series.outputs.shape[1] + series.inputs.shape[1])
    if not names or fewest < max(FEWEST_STEPS, STEPS_PER_FEATURE * size):
        return None
    changes = series.changes(rows)[:, list(names)]
    # Each side has all the folds, however short it is beside the other.
    shares = np.concatenate([np.arange(count) / count for count in np.bincount(is_logged)])
    is_held_out = series.is_held_out[:, (shares * len(series.first)).astype(int)]

    def inputs(shift: int) -> np.ndarray:
        seen = series.output_window(rows, HISTORY)
        acted = series.input_window(rows + shift, HISTORY)
        curves = random_features(np.hstack([seen[:, 0], acted[:, 0]]), fewest)
        return np.hstack([seen.reshape(len(rows), -1), acted.reshape(len(rows), -1), curves])

    def error(model: Ensemble, x: np.ndarray, where: np.ndarray) -> np.ndarray:
        errors: np.ndarray = np.abs(model(x) - changes)[is_held_out & where].mean(axis=0)
        return errors + 1e-9

    x, sides = inputs(0), (~is_logged, is_logged)
    ours, theirs, pooled = (
        ridge(x, changes, ~is_held_out & side, RIDGE) for side in (*sides, True)
    )
    own = error(ours, x, ~is_logged), error(theirs, x, is_logged)
    crossed = error(ours, x, is_logged)
    least = LEAST_SHARE * np.abs(changes[is_logged]).mean(axis=0)

    is_off = (crossed > SHIFT_GAIN * own[0]) & (crossed > least) & (least > 0)
    shifted = {shift: error(ours, inputs(shift), is_logged) for shift in SHIFTS if is_off.any()}
    for shift in sorted(shifted, key=lambda each: (shifted[each] / crossed)[is_off].mean())[:1]:
        gains = crossed / shifted[shift]
        is_cured = is_off & (gains > SHIFT_GAIN) & (shifted[shift] < SHIFT_GAIN * np.maximum(*own))
        if is_cured.any() and (gains[least > 0] > 1 / SHIFT_GAIN).all():
            return (
                f"their actions seem to be {count_of(abs(shift), 'row')} "
                f"{'late, as a readback is' if shift > 0 else 'early'}. A row must hold the action "
                "that was applied after its observation"
            )
    together = np.maximum(*(error(pooled, x, side) for side in sides))
    differs = is_off & (crossed > OTHER_LOSS * np.maximum(*own))
    differs &= (together > POOLED_LOSS * np.maximum(*own)) & (together > least)
    if listed := ", ".join(
        name for name, each in zip(names.values(), differs, strict=True) if each
    ):
        return f"{one_line(listed):.200} behaves differently in them. Check units and time step"
    return None
