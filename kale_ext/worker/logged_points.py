"""Takes the points of `log_metric` to the running part's outputs, also from the processes that it starts.

A pool of joblib or multiprocessing outlives a part. So such a process is not given the outputs file, but a
*pointer*: a file that holds the path of the current one.
"""

import multiprocessing.process
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kale_ext.store.attempt import Attempt
from kale_ext.worker import log_metric

_POINTER_NAME = ".kale"
"""Traces leave out a path with this name, also when a later part reads it."""


class _SetsPointer:
    """Sets the pointer's variable in the process that unpickles it."""

    def __init__(self, pointer: Path) -> None:
        self._setting = {"name": log_metric.POINTER_VARIABLE, "value": str(pointer)}

    def __reduce__(self) -> Any:
        return exec, ("import os; os.environ[name] = value", self._setting)


class PointRouter:
    """Make one per worker. `mark` adds a point to the outputs from the worker's own process."""

    def __init__(self, mark: Callable[..., None]) -> None:
        self._mark = mark
        self._pid = 0
        self._pointer = Path()
        log_metric.listeners.append(self._record)

    def direct_to(self, attempt: Attempt) -> None:
        """Send points to this attempt from now on."""
        if self._pid != os.getpid():
            self._pid, self._pointer = os.getpid(), attempt.folder.absolute() / _POINTER_NAME
            # Programs inherit this. It is kept out of `os.environ`, on which cached results may depend.
            os.putenv(log_metric.POINTER_VARIABLE, str(self._pointer))
            # joblib starts its processes with `os.environ`, but every `Process` is pickled with these.
            settings = vars(multiprocessing.process.current_process())["_config"]
            settings["kale_ext_points"] = _SetsPointer(self._pointer)
        draft = attempt.folder / f"{_POINTER_NAME}-draft"
        draft.write_bytes(os.fsencode(attempt.outputs_file.absolute()))
        draft.replace(self._pointer)

    def _record(self, point: log_metric.PointFields) -> None:
        if self._pid == os.getpid():
            self._mark(point=point)
        elif self._pid:
            log_metric.append_point(str(self._pointer), point)
