"""Which critics a checkpoint holds, where its config does not say."""

from typing import Any

from ddpg_lightning.config.loading import config_from_dict
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.storage.migration import RUN_KEY

# Before config version 4, a null `critics.embedding` chose between this size and none.
EARLIER_EMBEDDING = 64
# A run that began under today's null has one of these networks.
NEWER_NETWORKS = {"predictor", "image_encoder"}


def saved_config(checkpoint: dict[str, Any], source: str) -> Config:
    """Returns the config that builds this checkpoint's networks."""
    config = config_from_dict(parse_yaml(checkpoint[RUN_KEY]["config"], source))
    config.critics.embedding = saved_embedding(checkpoint, config.critics.embedding)
    return config


def saved_embedding(checkpoint: dict[str, Any], written: int | None) -> int | None:
    """Returns the `critics.embedding` that builds them, given the one in the run's config."""
    networks = {key.partition(".")[0] for key in checkpoint["state_dict"]}
    if written is not None or networks & NEWER_NETWORKS:
        return written
    return EARLIER_EMBEDDING if "encoder" in networks else 0
