"""Holds a part that runs ahead, until the scheduler lets it go on."""

import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import sleep
from typing import NoReturn

from kale_ext.model.traces import Traces
from kale_ext.store.attempt import WRITE_ERROR_EXIT_CODES, Attempt
from kale_ext.util.atomic_write import write_record

_POLL_SECONDS = 0.004


class Gate:
    """Tells the executor on `replies` that a part is held, and waits for its release.

    `abandon` must end the worker, with the given status. `while_waiting` is called again and again.
    """

    def __init__(
        self,
        replies: int,
        abandon: Callable[[int], NoReturn],
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        self._replies = replies
        self._abandon = abandon
        self._while_waiting = while_waiting

    def wait(self, attempt: Attempt, traces: Traces) -> None:
        """Return once the part is released, and never otherwise."""
        try:
            write_record(attempt.held_file, traces)
            os.write(self._replies, b"held\n")
        except OSError as error:
            codes = (code for code, number in WRITE_ERROR_EXIT_CODES.items() if number == error.errno)
            self._abandon(next(codes, 1))
        while not attempt.release_file.exists():
            self._while_waiting()
            if self._has_executor_gone():
                self._abandon(1)

    def _has_executor_gone(self) -> bool:
        """Wait a moment, and tell whether the other end of `replies` is closed."""
        if sys.platform == "win32":
            sleep(_POLL_SECONDS)
            return False  # The worker's thread that reads tasks notices it.
        closing = select.poll()
        closing.register(self._replies, 0)
        return bool(closing.poll(_POLL_SECONDS * 1000))


def append_path(list_file: Path, path: str) -> None:
    """Add a path to one of an attempt's lists, which others read while the part runs ahead."""
    with suppress(OSError), list_file.open("ab") as listed:
        listed.write(os.fsencode(path) + b"\0")
