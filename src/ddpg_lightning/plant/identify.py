"""From a record to a fitted plant, or to the reason why its logs cannot give one."""

from typing import Any

import numpy as np

from ddpg_lightning.errors import InputError
from ddpg_lightning.plant.excitation import SIGNIFICANT, excitation
from ddpg_lightning.plant.fitting import Fit, fit_function, fit_model
from ddpg_lightning.plant.linear import dead_time, relative_error
from ddpg_lightning.plant.model import Ensemble
from ddpg_lightning.plant.plant import Plant, Record
from ddpg_lightning.plant.series import FOLDS
from ddpg_lightning.text import one_line, readable

FEWEST_STEPS = 100
LEAST_EXCITATION, LEAST_MOVE = 0.1, 0.005  # of an action's moves, and of its range
AS_GOOD = 1.1  # the linear model's error, over the networks'
# Of the networks, and then of the linear models that may join them.
HELD_OUT, LINEAR_TRAINED_ON, LINEAR_HELD_OUT = (1, 3, 5), (1, 5), (3,)
STEP_TEST = (
    "Log a step test: put the loop in manual, and step each action up and down several times, one "
    "at a time, by a tenth of its range or more, until the plant responds. Or add such random "
    "steps to the controller's output."
)


def refuse_uninformative(record: Record, is_exact: bool = False) -> None:
    """Refuses logs that cannot show what each action does. `is_exact` logs were not rounded."""
    if (steps := len(record.logs.rewards)) < FEWEST_STEPS:
        raise InputError(f"data: a model needs {FEWEST_STEPS} logged steps, and there are {steps}")
    widths = np.ravel(record.action_space.high - record.action_space.low)
    for column, name in enumerate(record.action_names):
        (low, high), remedy = record.action_range[:, column], STEP_TEST
        share, effect = excitation(record.series, column, len(widths), is_exact)
        if high - low < LEAST_MOVE * widths[column]:
            cause = f"it stays at {readable(low, 4)}. A step counts only if earlier rows are logged"
        elif share < LEAST_EXCITATION:
            cause = (
                f"it follows from the other columns, as in a closed loop with no excitation: only "
                f"{share:.1%} of its movement is its own, beyond any rounding in the logs"
            )
            if record.drivers:
                remedy += " Changes of a set point also work, if policy.track names it."
        elif effect < SIGNIFICANT:
            cause = "no observed column responds to it, beyond chance"
            remedy += " If it has no effect, leave it out."
        else:
            continue
        raise InputError(
            f"data: the logs cannot show what '{one_line(name)}' does: {cause}. {remedy}"
        )


def identify(record: Record, seed: int) -> Plant:
    fit = fit_model(record.series, seed)
    errors = (relative_error(each, fit.unchanged_error) for each in (fit.linear_error, fit.error))
    has_linear = next(errors) <= AS_GOOD * next(errors)
    linear = (*LINEAR_TRAINED_ON, *LINEAR_HELD_OUT) if has_linear else ()
    folds = [*range(FOLDS), *linear]
    model = fit.model.with_linear_members().take([*range(FOLDS), *(FOLDS + i for i in linear)])
    held_out = [*HELD_OUT, *range(FOLDS + len(LINEAR_TRAINED_ON), len(folds))]
    report, measurer = report_of(record, fit) | {"has_linear": has_linear}, None
    if record.measured:
        measurer, report["measured"] = fit_measurer(record, seed)
    return Plant(record, model, fit.history, measurer and measurer.take(folds), held_out, report)


def fit_measurer(record: Record, seed: int) -> tuple[Ensemble, dict[str, Any]]:
    """Fits a model of the other logged figures. Also returns its errors and their spreads."""
    rows, measures = record.series.steps, record.measures
    x, is_held_out = record.transitions(np.arange(len(rows))), record.series.is_held_out[:, rows]
    measurer = fit_function(x, measures, ~is_held_out, seed)
    some = slice(None, None, 1 + len(x) // 5000)
    left = (measurer(x[some]) - measures[some])[is_held_out[:, some]]
    errors = np.sqrt(np.nanmean(np.square(left), axis=0)).tolist()
    figures = zip(record.measured, errors, np.nanstd(measures, axis=0).tolist(), strict=True)
    return measurer, {name: {"model": error, "deviation": size} for name, error, size in figures}


def report_of(record: Record, fit: Fit) -> dict[str, Any]:
    errors = np.array([fit.error, fit.linear_error, fit.unchanged_error]) * record.series.scale
    actions = range(len(record.action_names))
    return {
        "dead_time": max(dead_time(fit.model, record.series, fit.history, i) for i in actions),
        "steps": len(record.logs.rewards),
        "history": fit.history,
        "horizon": fit.horizon,
        "errors": {
            record.names[column]: dict(zip(("model", "linear", "no_change"), each, strict=True))
            for column, each in zip(record.predicted, errors.T.tolist(), strict=True)
        },
    }
