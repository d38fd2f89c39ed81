"""The processes that multiprocessing or joblib starts for a part. What they do is not in its traces."""

import os
import sys
from pathlib import Path
from typing import Any

_MARK = "helpers-went-outside"


class ChildProcesses:
    """Make one when a part begins. A forked helper is still watched, and can leave a mark; another is not."""

    def __init__(self, attempt: str) -> None:
        self._mark = Path(attempt, _MARK)
        self._pid = os.getpid()
        self._forks = 0
        self._before = _started()
        self._were_there = bool(_of_multiprocessing("_children"))

    def note_fork(self) -> None:
        self._forks += 1

    def note_use_of_outside(self) -> None:
        if os.getpid() != self._pid:
            self._mark.touch()

    @property
    def used_outside(self) -> bool:
        return self._mark.exists()

    @property
    def some_unwatched(self) -> bool:
        return self._were_there or _started() - self._before > self._forks


def _of_multiprocessing(name: str) -> Any:
    return getattr(sys.modules.get("multiprocessing.process"), name, None)


def _started() -> int:
    counter = _of_multiprocessing("_process_counter")
    return int(repr(counter).removeprefix("count(").removesuffix(")")) - 1 if counter else 0
