"""Fits an ensemble of networks to what a linear model leaves, on predictions over many steps."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp
from ddpg_lightning.engine.eager import SLOTS, EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.plant.linear import (
    HISTORIES,
    fit_linear,
    held_out_error,
    horizon_of,
    relative_error,
)
from ddpg_lightning.plant.model import Ensemble, residuals
from ddpg_lightning.plant.series import FOLDS, Series, features, lag_spans, moments

HIDDEN, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = (32, 32), 64, 6e-3, 0.05
UPDATES, STAGES, TRAINED_HORIZON = 1800, 6, 8
FUNCTION_UPDATES, FUNCTION_ERROR, LEAST_VARIANCE = 6000, 0.1, 0.01
LEAST_ERROR = 1e-4  # in standard deviations

Layers = list[tuple[np.ndarray, np.ndarray]]
Network = Callable[[Tensor], Tensor]


class Fit(NamedTuple):
    model: Ensemble  # of the outputs' change, from `Series.features`
    history: int
    horizon: int
    # Each output's held-out error over that horizon, in standard deviations.
    error: np.ndarray
    linear_error: np.ndarray
    unchanged_error: np.ndarray


def fit_model(
    series: Series,
    seed: int = 0,
    histories: tuple[int, ...] = HISTORIES,
    horizon: int | None = None,
    updates: int = UPDATES,
) -> Fit:
    """Keeps the stage of training whose held-out error is the least."""
    horizon = horizon or horizon_of(series)
    linear, history, _ = fit_linear(series, histories, horizon)
    steps = min(TRAINED_HORIZON, horizon)
    unit, trained_unit = (
        np.maximum(held_out_error(linear, series, history, each), LEAST_ERROR).astype(np.float32)
        for each in (1, steps)
    )
    weights, bias = (torch.tensor(each, dtype=torch.float32) for each in linear[:2])
    step_size, error_weight = torch.tensor(unit), torch.tensor(1 / trained_unit)

    def draw(rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        places = rng.integers(len(series.fitted), size=count)
        rows, exists = series.ahead(starts := series.fitted[places], steps)
        return {
            "offsets": offsets[:, places].transpose(1, 0, 2),
            "past": series.output_window(starts, history),
            "inputs": features(series.input_window(rows, history)),
            "targets": series.outputs[rows + 1],
            "counts": (exists & ~series.is_held_out[:, rows]).transpose(1, 2, 0),
        }

    def loss(network: Network, batch: Batch) -> Tensor:
        past = [each.expand(FOLDS, -1, -1) for each in batch["past"].unbind(1)]
        losses = []
        for step in range(steps):
            means = [sum(past[a + 1 : b], past[a]) / (b - a) for a, b in lag_spans(history)]
            x = torch.cat([*means, batch["inputs"][:, step].expand(FOLDS, -1, -1)], dim=2)
            change = torch.baddbmm(bias, x, weights) + step_size * network(x)
            past.insert(0, past[0] + change + batch["offsets"].transpose(0, 1))
            errors = error_weight * (past[0] - batch["targets"][:, step])
            losses.append((pseudo_huber(errors).sum(dim=2) * batch["counts"][:, step].T).mean())
        return sum(losses[1:], losses[0])

    unchanged = held_out_error(None, series, history, horizon)
    models, offsets = [], series.offsets(residuals(linear, series, history, series.fitted))
    for layers in train_networks(weights.shape[1], unit, draw, loss, updates, seed):
        models.append(linear._replace(layers=layers))
        offsets = series.offsets(residuals(models[-1], series, history, series.fitted))
    errors = [held_out_error(each, series, history, horizon) for each in models]
    best = int(np.argmin([relative_error(each, unchanged) for each in errors]))
    linear_error = held_out_error(linear, series, history, horizon)
    return Fit(models[best], history, horizon, errors[best], linear_error, unchanged)


def fit_function(
    x: np.ndarray, y: np.ndarray, is_used: np.ndarray, seed: int, updates: int = FUNCTION_UPDATES
) -> Ensemble:
    """Regresses y on x. `is_used`, [members, N], gives each member its rows. A NaN is left out."""
    centre, scale = moments(x)
    # Whitened, since a reward often rests on a small difference, as from a set point.
    variances, axes = np.linalg.eigh(np.cov(((x - centre) / scale).T))
    whitening = axes / np.sqrt(variances + LEAST_VARIANCE) * (np.ptp(x, axis=0) > 0)[:, None]
    whitening /= scale[:, None]
    x, is_known = (x - centre) @ whitening, ~np.isnan(y)
    means, unit = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
    targets = np.nan_to_num(y - means) / np.where(unit > 0, unit, 1)

    def draw(rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        rows = rng.integers(len(x), size=count)
        counts = is_used.T[rows, :, None] & is_known[rows, None]
        return {"x": x[rows], "targets": targets[rows], "counts": counts}

    def loss(network: Network, batch: Batch) -> Tensor:
        errors = (network(batch["x"]) - batch["targets"]) / FUNCTION_ERROR
        return (pseudo_huber(errors) * batch["counts"].transpose(0, 1)).mean()

    *_, ((weights, bias), *layers) = train_networks(x.shape[1], unit, draw, loss, updates, seed)
    first = whitening @ weights, bias - (centre @ whitening @ weights)[:, None]
    constant = np.zeros((FOLDS, x.shape[1], len(unit))), np.tile(means, (FOLDS, 1, 1))
    return Ensemble(*constant, [first, *layers])


def pseudo_huber(errors: Tensor) -> Tensor:
    """A loss that is quadratic for small errors, and linear for glitches and jumps."""
    return (1 + errors.square()).sqrt()


def train_networks(
    inputs: int,
    unit: np.ndarray,
    draw: Callable[[np.random.Generator, int], dict[str, np.ndarray]],
    loss: Callable[[Network, Batch], Tensor],
    updates: int,
    seed: int,
) -> Iterator[Layers]:
    """Yields the members' layers after each stage, with their outputs multiplied by `unit`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = StackedMLP(mlp(inputs, HIDDEN, len(unit), False, ELU), FOLDS)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)

    def function(batch: Batch) -> dict[str, Tensor]:
        return {"model": loss(lambda x: network.run(network.weights, x), batch)}

    objective = Objective("model", [function], optimizer=optimizer)
    engine = EagerEngine(1) if numba.config.DISABLE_JIT else FusedEngine(1, threads=1)
    rng, count = np.random.default_rng(seed), math.ceil(updates / STAGES)
    for stage in range(STAGES):
        optimizer.param_groups[0]["lr"] = (
            LEARNING_RATE * math.cos(math.pi / 2 * stage / STAGES) ** 2
        )
        for done in range(stage * count, (stage + 1) * count, SLOTS):
            size = min(SLOTS, (stage + 1) * count - done)
            block = {
                name: torch.tensor(each, dtype=torch.float32).unflatten(0, (size, BATCH_SIZE))
                for name, each in draw(rng, size * BATCH_SIZE).items()
            }
            engine.run([objective], block, done)
        pieces = [each for _, each in network.cut(network.weights.detach().double())]
        *hidden, last = [(weights.numpy(), bias.numpy()) for weights, bias in pieces]
        yield [*hidden, (last[0] * unit, last[1] * unit)]
