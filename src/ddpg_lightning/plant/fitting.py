"""Fits an ensemble of networks to what a linear model leaves, on predictions over many steps."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp
from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.plant.linear import (
    HISTORIES,
    fit_linear,
    held_out_error,
    horizon_of,
    relative_error,
)
from ddpg_lightning.plant.model import Ensemble
from ddpg_lightning.plant.series import FOLDS, Series, features, lag_spans

HIDDEN, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = (32, 32), 64, 6e-3, 0.05
UPDATES, STAGES, TRAINED_HORIZON = 1800, 6, 8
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
        rows, exists = series.ahead(starts := rng.choice(series.steps, count), steps)
        return {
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
            past.insert(0, past[0] + torch.baddbmm(bias, x, weights) + step_size * network(x))
            errors = error_weight * (past[0] - batch["targets"][:, step])
            losses.append((pseudo_huber(errors).sum(dim=2) * batch["counts"][:, step].T).mean())
        return sum(losses[1:], losses[0])

    unchanged = held_out_error(None, series, history, horizon)
    stages = train_networks(weights.shape[1], unit, draw, loss, updates, seed)
    models = [linear._replace(layers=layers) for layers in stages]
    errors = [held_out_error(each, series, history, horizon) for each in models]
    best = int(np.argmin([relative_error(each, unchanged) for each in errors]))
    linear_error = held_out_error(linear, series, history, horizon)
    return Fit(models[best], history, horizon, errors[best], linear_error, unchanged)


def pseudo_huber(errors: Tensor) -> Tensor:
    """Squared for small errors, and linear for a glitch or a jump that nothing foretells."""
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
        block = {
            name: torch.tensor(each, dtype=torch.float32).unflatten(0, (count, BATCH_SIZE))
            for name, each in draw(rng, count * BATCH_SIZE).items()
        }
        engine.run([objective], block, stage * count)
        pieces = [each for _, each in network.cut(network.weights.detach().double())]
        *hidden, last = [(weights.numpy(), bias.numpy()) for weights, bias in pieces]
        yield [*hidden, (last[0] * unit, last[1] * unit)]
