"""Watches the processes that multiprocessing or joblib starts. What they do is not in a part's traces."""

import os
import sys
from pathlib import Path
from typing import Any

_MARKER_FILE = "helpers-went-outside"


class ChildProcesses:
    """What is known of one part's child processes. Make one when the part begins.

    A forked child still has our hooks, and can leave a marker file. Any other is not watched.
    """

    def __init__(self, attempt: str) -> None:
        self._marker = Path(attempt, _MARKER_FILE)
        self._pid = os.getpid()
        self._forks = 0
        self._before = _started()
        self._had_children = bool(_of_multiprocessing("_children"))

    def note_fork(self) -> None:
        self._forks += 1

    def note_io(self) -> None:
        """Leave the marker if this is a forked child. Call it for each use of a file or the network."""
        if os.getpid() != self._pid:
            self._marker.touch()

    @property
    def did_io(self) -> bool:
        """Whether a forked child has left the marker."""
        return self._marker.exists()

    @property
    def some_unwatched(self) -> bool:
        """Whether there were children that this part did not fork."""
        return self._had_children or _started() - self._before > self._forks


def _of_multiprocessing(name: str) -> Any:
    return getattr(sys.modules.get("multiprocessing.process"), name, None)


def _started() -> int:
    """How many processes multiprocessing has made so far."""
    counter = _of_multiprocessing("_process_counter")
    return int(repr(counter).removeprefix("count(").removesuffix(")")) - 1 if counter else 0
