"""Fits a run into the memory that it may take, before it takes any."""

import logging
import math

from ddpg_lightning.agent.image_encoder import PATCH
from ddpg_lightning.agent.networks import mlp
from ddpg_lightning.config.loading import preset_of
from ddpg_lightning.config.schema import Config
from ddpg_lightning.engine.eager import SLOTS
from ddpg_lightning.envs.spaces.images import REDUCED_SIDE, SMALLEST_SIDE
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.collector import OVERRUN_STEPS
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.replay import Layout
from ddpg_lightning.storage.memory import memory_left

log = logging.getLogger(__name__)

# For Numba, the environments, the episode under way and a checkpoint's piece.
RESERVE_BYTES = 250e6
USABLE_SHARE = 0.85
SMALLEST_REPLAY = 1000
# A weight, its target copies, its gradient, Adam's two moments, and the copies that resuming reads.
COPIES_OF_A_WEIGHT = 10
# Recording an update holds more, for a moment: of a weight, and of a sample's value in a unit.
RECORDED_COPIES_OF_A_WEIGHT, RECORDED_COPIES_OF_A_VALUE = 15, 55
IF_FLATTENED = " If the observation is a flattened image, give it in its own shape, as uint8."


def learner_bytes(config: Config, values: Hyperparameters, inputs: int, actions: int) -> float:
    """The networks and a block. The user's own networks count as ours would."""
    network, hidden, embedding = config.network, config.network.hidden, values.embedding_size
    model = values.model_width
    if network.shared:
        weights = (inputs + actions + 15 * hidden[0]) * hidden[0]
    else:
        actor = mlp(inputs, hidden, actions, True)
        features = inputs + actions + 2 * embedding + (inputs + 2 if model else 0)
        critic = mlp(features, values.critic_hidden, config.critics.bins or 1, True)
        sizes = [sum(sum(layer.piece_sizes) for layer in layers) for layers in (actor, critic)]
        weights = sizes[0] + (config.critics.count + 2 * len(config.require)) * sizes[1]
        weights += 2 * embedding * (inputs + actions + 5 * embedding)
        weights += model * (2 * inputs + actions + 2 * model)
    rows = (
        min(config.soft_update.every, config.updates.every_steps or math.inf)
        * config.replay.batch_size
    )
    rows *= 2 if model else 1  # it learns from a draw of its own
    # Both observations of a row: as drawn, as scaled, and in the block before.
    floats = COPIES_OF_A_WEIGHT * weights + rows * 6 * (inputs + actions + embedding)
    if config.backend != "torch":
        units = config.critics.count * sum(values.critic_hidden) * config.replay.batch_size
        floats += RECORDED_COPIES_OF_A_WEIGHT * weights + RECORDED_COPIES_OF_A_VALUE * units
    return 4 * floats


def image_bytes(config: Config, layout: Layout) -> float:
    """A block's images, their whitened patches, and the covariance that the whitening needs."""
    pixels, rows = layout.stack * layout.pixels, max(SLOTS, config.soft_update.every)
    return (
        6 * rows * config.replay.batch_size * pixels
        + 32 * (PATCH**2 * pixels / REDUCED_SIDE**2) ** 2
    )


def most_steps_stored(config: Config, time_limit: int | None) -> float:
    at_once = config.env.workers or 1
    by_steps = (config.stop.max_steps or math.inf) + at_once * min(
        OVERRUN_STEPS, time_limit or math.inf
    )
    by_episodes = ((config.stop.max_episodes or math.inf) + at_once - 1) * (time_limit or math.inf)
    return math.inf if config.data.files else min(by_steps, by_episodes)


def fit_in_memory(config: Config, dataset: ExperienceDataset, steps_held: int) -> None:
    """Shrinks a preset's replay buffer to fit the memory, or refuses a run that cannot fit.

    `steps_held` are those of a resumed run, which fitted before.
    """
    left = memory_left()
    learner = learner_bytes(
        config, dataset.hyperparameters, dataset.input_size, dataset.action_size
    )
    if (images := image_bytes(config, dataset.store.replay.layout)) > left:
        raise InputError(
            f"the images need {images / 1e9:,.1f} GB of memory, and {left / 1e9:,.1f} GB is left. "
            "Observe fewer images or channels, or lower policy.stack or replay.batch_size."
        )
    if (learner := learner + images) > left:
        raise InputError(
            f"the networks and a block of updates need {learner / 1e9:,.1f} GB of memory, and "
            f"{left / 1e9:,.1f} GB is left. Lower network.hidden, critics.count, "
            "replay.batch_size or soft_update.every."
            + IF_FLATTENED
            * (dataset.input_size >= SMALLEST_SIDE**2)
        )
    store, time_limit = dataset.store, dataset.collector.simulator.time_limit
    capacity, step_bytes = store.replay.capacity, store.step_bytes(time_limit or 20)
    affordable = USABLE_SHARE * (left - learner - RESERVE_BYTES) / step_bytes
    fitting = max(int(float(f"{affordable:.2g}")), SMALLEST_REPLAY, steps_held)
    stored = min(capacity, most_steps_stored(config, time_limit))
    if stored <= fitting:
        return
    problem = (
        f"replay.capacity: {stored:,.0f} steps need {stored * step_bytes / 1e9:,.1f} GB, and "
        f"{left / 1e9:,.1f} GB of memory is left."
    )
    if not steps_held and capacity != preset_of(config).replay.capacity:
        raise InputError(f"{problem} Try replay.capacity={fitting}.")
    log.warning("%s The replay keeps the latest %s.", problem, f"{fitting:,}")
    store.resize(fitting)
