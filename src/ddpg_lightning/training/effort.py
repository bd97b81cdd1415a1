"""What `effort` spends its compute on. More updates or larger batches alone gain nothing."""

import dataclasses

from ddpg_lightning.agent import embedding
from ddpg_lightning.config.schema import Config, UpdatesConfig

# An update's cost grows a little slower than the square of the width.
WIDTH_EXPONENT, UPDATES_EXPONENT = 0.3, 0.5
WIDTH_STEP = 16  # the kernels are quickest on multiples of this


def widened(width: int, effort: float) -> int:
    return width + WIDTH_STEP * round(width * (effort**WIDTH_EXPONENT - 1) / WIDTH_STEP)


def critic_widths(config: Config) -> list[int]:
    return [widened(width, config.effort) for width in config.network.hidden]


def embedding_size(config: Config, inputs: int) -> int:
    size = config.critics.embedding
    if size is None:
        size = embedding.SIZE if inputs >= embedding.FEWEST_INPUTS else 0
    return widened(size, config.effort)


def updates_of(config: Config) -> UpdatesConfig:
    updates, factor = config.updates, config.effort**UPDATES_EXPONENT
    return dataclasses.replace(
        updates, per_step=factor * updates.per_step, per_episode=round(factor * updates.per_episode)
    )
