"""File locks, which the system drops when their process dies. They tell a live run from a killed one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, exclusive: bool, wait: bool = False) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, exclusive: bool, wait: bool = False) -> None:
        mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Hold the lock on a file, which is made if need be. Waits while another holder has the lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        with suppress(OSError):  # A file system without locks; `is_held` then always says yes.
            _lock(file.fileno(), exclusive=True, wait=True)
        yield


@contextmanager
def holding_if_free(path: Path) -> Iterator[bool]:
    """Hold the lock on a file without waiting. Yields False, and holds nothing, if another holder has it."""
    with path.open("ab") as file:
        is_free = True
        try:
            _lock(file.fileno(), exclusive=True)
        except OSError as error:  # Any other error is that of a file system without locks.
            is_free = not isinstance(error, BlockingIOError | PermissionError)
        try:
            yield is_free
        finally:
            if sys.platform != "win32":  # A child that the caller forked meanwhile has the file open too.
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_UN)


def is_held(path: Path) -> bool:
    """Whether any process, this one included, holds the lock on a file. False if there is no file."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        _lock(descriptor, exclusive=False)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False
