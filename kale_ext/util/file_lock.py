"""A lock that the system drops when its process dies, which tells a live run from a killed one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int, own: bool, wait: bool = False) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _take(descriptor: int, own: bool, wait: bool = False) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if own else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB))


@contextmanager
def holding(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        with suppress(OSError):  # A file system without locks; `is_held` then always says yes.
            _take(file.fileno(), own=True, wait=True)
        yield


@contextmanager
def holding_if_free(path: Path) -> Iterator[bool]:
    """Gives False if another has it."""
    with path.open("ab") as file:
        is_free = True
        try:
            _take(file.fileno(), own=True)
        except OSError as error:  # Any other error is that of a file system without locks.
            is_free = not isinstance(error, BlockingIOError | PermissionError)
        try:
            yield is_free
        finally:
            if sys.platform != "win32":  # A child that the caller forked meanwhile has the file open too.
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_UN)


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
