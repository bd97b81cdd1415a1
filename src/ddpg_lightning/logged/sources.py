from ddpg_lightning.logs.sources import find_sources

__all__ = ["find_sources"]
