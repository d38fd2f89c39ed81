"""Whether the code being interpreted is sure to run."""

from enum import IntEnum


class Reachability(IntEnum):
    """How sure it is that the code being interpreted runs, with its errors uncaught."""

    UNKNOWN = 0
    POSSIBLE = 1
    CERTAIN = 2
