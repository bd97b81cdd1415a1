"""The region of the observations that are familiar to a policy, as operations.

They map a flat observation to numbers that all lie in [−1, 1] inside the region.
"""

from typing import Any

import numpy as np

from ddpg_lightning.policy.operations import Operation

LEAST_MARGIN = 0.05  # of a range's width. New episodes often pass its ends by a little
ROUNDING_ULPS, LEAST_WIDTH = 8, 1e-18


def region_of_ranges(
    low: np.ndarray, high: np.ndarray, dtype: Any, margin: float = LEAST_MARGIN
) -> list[Operation]:
    """`dtype` is that in which the exports take the observation."""
    middle = ((low + high) / 2).astype(dtype).astype(float)
    rounding = ROUNDING_ULPS * np.finfo(dtype).eps * np.abs(middle) + LEAST_WIDTH
    return [Operation("affine", (middle, 1 / ((high - low) * (0.5 + margin) + rounding)))]
