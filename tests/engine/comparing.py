"""Trains one objective on both engines, from the same start."""

import copy

import torch

from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.objective import Objective


def block_of(updates, batch, inputs, seed=0):
    noise = torch.Generator().manual_seed(seed)
    return {
        "x": torch.randn(updates, batch, inputs, generator=noise),
        "y": torch.randn(updates, batch, generator=noise),
    }


def objective_of(network, loss, optimizer=None, **options):
    """With a large ε, a step follows the gradient's size too, and not only its sign."""
    optimizer = optimizer or (lambda weights: torch.optim.Adam(weights, 1e-2, eps=1e-2))
    return Objective(
        "loss",
        [lambda batch: {"loss": loss(network, batch["x"], batch["y"])}],
        optimizer=optimizer(network.parameters()),
        **options,
    )


def trained(engine, network, loss, block, **options):
    """Gives the losses, and how far each weight moved."""
    own = copy.deepcopy(network)
    losses = engine.run([objective_of(own, loss, **options)], block, 0, ["loss"])["loss"]
    pairs = zip(own.parameters(), network.parameters(), strict=True)
    return losses, torch.cat([(new - old).detach().flatten() for new, old in pairs])


def assert_engines_agree(network, loss, block, tolerance=2e-3, engine=None, **options):
    engine = engine or FusedEngine(32, is_strict=True)
    losses, moves = trained(engine, network, loss, block, **options)
    right_losses, right_moves = trained(EagerEngine(32), network, loss, block, **options)
    assert right_moves.norm() > 0
    assert (moves - right_moves).norm() <= tolerance * right_moves.norm()
    torch.testing.assert_close(losses, right_losses, rtol=tolerance, atol=1e-5)
    return engine
