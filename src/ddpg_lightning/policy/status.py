"""What a policy says of an observation. The exports use the same numbers."""

import enum


class Status(enum.IntEnum):
    OK = 0
    INVALID = 1  # NaN, infinite, or not one of its options
    FALLBACK = 2  # a rule of the guard asks for it
    UNFAMILIAR = 3  # unlike those of the good episodes. The action is given all the same
