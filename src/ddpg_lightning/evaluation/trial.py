"""The former name of `Candidate`."""

from ddpg_lightning.evaluation.candidate import Candidate as Trial

__all__ = ["Trial"]
