"""The compiled updates of the critics' encoder. They mirror `embedding.py`."""

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_step
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.gradients import Model, share_of_batch
from ddpg_lightning.agent.backends.fused.layout import Panel, Samples, Scratch, scratch_of
from ddpg_lightning.agent.backends.fused.network import backward, forward, input_slopes, load_panel
from ddpg_lightning.agent.backends.fused.simd import WIDTH, Rows, Vector, multiply_add, repeat, sqrt
from ddpg_lightning.agent.embedding import EPSILON


def fit_encoder(
    f: Model,
    g: Model,
    f_adam: Adam,
    g_adam: Adam,
    observations: Samples,
    actions: Samples,
    successors: Samples,
    updates: int,
    batch: int,
    scratch: Scratch,
) -> None:
    """f has the actor's tape and g the critics'. The second share's work space has g's gradient."""
    size, g_gradient = f.shape.outputs, scratch_of(scratch, 1).gradient
    f_tape, g_tape, goal = scratch.actor_tape, scratch.critic_tapes, scratch.slopes
    state = g_tape + actions.features
    for update in range(updates):
        for index in range(max(f.shape.parameters, g.shape.parameters)):
            scratch.gradient[index] = g_gradient[index] = 0
        for row in range(0, batch, WIDTH):
            panel = Panel(update, row, min(WIDTH, batch - row))
            load_panel(successors, panel, f_tape)
            to_unit_size(forward(f.shape, f.weights, f_tape), size, goal)
            load_panel(observations, panel, f_tape)
            scale = to_unit_size(forward(f.shape, f.weights, f_tape), size, state)
            load_panel(actions, panel, g_tape)
            predicted = forward(g.shape, g.weights, g_tape)

            weight = share_of_batch(panel, batch) * (2 / size)
            for j in range(size):
                scratch.delta[j] = weight * (predicted[j] - goal[j])
            delta = backward(g.shape, g.weights, g_tape, scratch, g_gradient, True)
            slopes = input_slopes(g.shape, g.weights, delta, actions.features, size, scratch)
            # Through u = z / rms z: ∂L/∂z = (δ − u · mean(δ u)) / rms z
            along = repeat(0)
            for j in range(size):
                along = multiply_add(slopes[j], state[j], along)
            along /= -size
            for j in range(size):
                scratch.delta[j] = multiply_add(state[j], along, slopes[j]) * scale
            backward(f.shape, f.weights, f_tape, scratch, scratch.gradient, True)
        adam_step(f_adam, update + 1, f.weights, scratch.gradient, 0, f.shape.parameters)
        adam_step(g_adam, update + 1, g.weights, g_gradient, 0, g.shape.parameters)


@kernel
def to_unit_size(z: Rows, count: int, out: Rows) -> Vector:
    """Gives the factor that it took."""
    squares = repeat(0)
    for j in range(count):
        squares = multiply_add(z[j], z[j], squares)
    scale = 1 / sqrt(squares / count + EPSILON)
    for j in range(count):
        out[j] = z[j] * scale
    return scale
