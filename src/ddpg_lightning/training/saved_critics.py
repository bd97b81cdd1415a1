"""Which critics a checkpoint holds, where its config does not say."""

from typing import Any

from ddpg_lightning.config.loading import config_from_dict
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.storage.migration import RUN_KEY

# Before config version 4, a null `critics.embedding` chose between this size and none.
EARLIER_EMBEDDING = 64


def saved_config(checkpoint: dict[str, Any], source: str) -> Config:
    """Returns the config that builds this checkpoint's networks."""
    stored = parse_yaml(checkpoint[RUN_KEY]["config"], source)
    config = config_from_dict(stored)
    if stored["version"] < 4 and config.critics.embedding is None:
        has_encoder = any(key.startswith("encoder.") for key in checkpoint["state_dict"])
        config.critics.embedding = EARLIER_EMBEDDING if has_encoder else 0
    return config
