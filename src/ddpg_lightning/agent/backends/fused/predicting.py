"""The compiled forward passes over many samples."""

from typing import NamedTuple

from ddpg_lightning.agent.backends.fused.activations import tanh
from ddpg_lightning.agent.backends.fused.bins import mean_value
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.encoder import to_unit_size
from ddpg_lightning.agent.backends.fused.gradients import Model
from ddpg_lightning.agent.backends.fused.layout import Panel, Samples, panels_in
from ddpg_lightning.agent.backends.fused.network import copy_rows, forward, load_panel, store_panel
from ddpg_lightning.agent.backends.fused.simd import WIDTH, Floats, Rows
from ddpg_lightning.agent.backends.fused.team import Worker, first_share, next_share, part

AS_IT_IS, TANH, MEAN_OF_BINS = range(3)


class Reading(NamedTuple):
    """What is taken from a network's output."""

    kind: int
    support: Floats  # of the bins


def predict(
    worker: Worker,
    model: Model,
    reading: Reading,
    observations: Samples,
    actions: Samples,
    count: int,
    tapes: Rows,
    out: Floats,
) -> None:
    """out[member, sample] = the network on an observation and an action, which may be empty."""
    share = first_share(worker, 1)
    while share >= 0:
        panels = part(panels_in(count), share, worker.shares)
        tape = tapes + share * model.shape.tape_rows
        predict_panels(model, reading, observations, actions, count, panels, tape, out)
        share = next_share(worker, 1)


@kernel
def predict_panels(
    model: Model,
    reading: Reading,
    observations: Samples,
    actions: Samples,
    count: int,
    panels: tuple[int, int],
    tape: Rows,
    out: Floats,
) -> None:
    shape = model.shape
    size = 1 if reading.kind == MEAN_OF_BINS else shape.outputs
    for row in range(panels[0] * WIDTH, panels[1] * WIDTH, WIDTH):
        panel = Panel(0, row, min(WIDTH, count - row))
        load_panel(observations, panel, tape)
        load_panel(actions, panel, tape + observations.features)
        for member in range(shape.members):
            output = forward(shape, model.weights + member * shape.parameters, tape)
            if reading.kind == TANH:
                tanh(output, output, size)
            elif reading.kind == MEAN_OF_BINS:
                output[0] = mean_value(output, shape.outputs, reading.support)
            store_panel(output, panel.samples, size, out + (member * count + row) * size)


def embed(
    worker: Worker,
    f: Model,
    g: Model,
    observations: Samples,
    actions: Samples,
    count: int,
    tapes: Rows,
    rows_of_share: int,
    out: Floats,
) -> None:
    """out[sample] = [a, g, f], as `Encoder` gives it."""
    size, width = f.shape.outputs, actions.features + 2 * f.shape.outputs
    share = first_share(worker, 1)
    while share >= 0:
        joined = tapes + share * rows_of_share
        tape, state = joined + width, joined + (width - size)
        first, stop = part(panels_in(count), share, worker.shares)
        for row in range(first * WIDTH, stop * WIDTH, WIDTH):
            panel = Panel(0, row, min(WIDTH, count - row))
            load_panel(observations, panel, tape)
            to_unit_size(forward(f.shape, f.weights, tape), size, state)
            load_panel(actions, panel, joined)
            copy_rows(joined, actions.features, tape)
            copy_rows(state, size, tape + actions.features)
            copy_rows(forward(g.shape, g.weights, tape), size, joined + actions.features)
            store_panel(joined, panel.samples, width, out + row * width)
        share = next_share(worker, 1)
