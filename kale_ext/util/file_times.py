"""Gives the files of reused code the times that running the code now would give them.

Later code may go by those, as when it loads the newest checkpoint.
"""

import os
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

_TICK_NS = 10_000_000
"""The clock by which files get their times may be this much behind."""
_STEP_NS = 10_000


def in_order_of_writing(paths: Iterable[str], since_ns: int) -> list[str]:
    """The plain files written since a time, the oldest first. One whose time was set is left out."""
    found = []
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and since_ns - _TICK_NS <= status.st_mtime_ns <= time.time_ns():
                found.append((status.st_mtime_ns, path))
    return [path for _, path in sorted(found, key=lambda each: each[0])]


def renew_times(paths: Sequence[str]) -> None:
    """Make the files, in this order, newer than all written so far and older than all that follows."""
    if paths:
        first = time.time_ns()
        for number, path in enumerate(paths):
            with suppress(OSError):
                os.utime(path, ns=(first + number * _STEP_NS,) * 2)
        time.sleep((_TICK_NS + len(paths) * _STEP_NS) / 1e9)
