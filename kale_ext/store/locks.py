"""A lock that the system drops when its process dies, which tells a live run from a killed one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int, own: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if own else msvcrt.LK_NBRLCK, 1)

else:
    import fcntl

    def _take(descriptor: int, own: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX if own else fcntl.LOCK_SH | fcntl.LOCK_NB)


@contextmanager
def holding(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        with suppress(OSError):  # A file system without locks; `is_held` then always says yes.
            _take(file.fileno(), own=True)
        yield


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        _take(descriptor, own=False)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False
