"""Notes the variables that the kernel's startup code sets, and the files that it reads, such as a `.env`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kale_ext.util.file_state import state_of
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.noise import is_installed

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

STARTUP_READS: dict[str, str] = {}
"""The state of each such file, by absolute path. They are inputs of every part."""
STARTUP_VARIABLES: set[str] = set()


@contextmanager
def noting_startup_reads() -> Iterator[None]:
    """Add the files that Python opens in the block to `STARTUP_READS`, unless it writes to them."""
    is_written: dict[str, bool] = {}
    is_open = True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if is_open and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))
            is_written[path] = is_written.get(path) or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))

    listen(["open"], note)
    before = dict(os.environ)
    try:
        yield
    finally:
        is_open = False
    STARTUP_VARIABLES.update(name for name, value in os.environ.items() if before.get(name) != value)
    for path, written in is_written.items():
        is_noise = is_installed(path) or path.startswith(_SYSTEM_FOLDERS) or "__pycache__" in path
        if not (written or is_noise or os.path.isdir(path)):
            with suppress(OSError):
                STARTUP_READS[path] = state_of(path, "content")
