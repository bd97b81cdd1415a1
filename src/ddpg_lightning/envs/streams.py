"""Independent random streams from one seed."""

import zlib

import numpy as np


def random_stream(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
