"""Episode seeds, all from the run's one seed."""

from ddpg_lightning.envs.streams import random_stream


class EpisodeSeeds:
    """Training takes even offsets and evaluation odd ones, so the two never share a seed.

    All are above 2^30, clear of the seeds that people type, which stay free for checking.
    """

    def __init__(self, seed: int) -> None:
        self.first = 2**30 + int(random_stream(seed, "episodes").integers(2**29))

    def training(self, index: int) -> int:
        return self.first + 2 * index

    def evaluation(self, index: int) -> int:
        return self.first + 2 * index + 1
