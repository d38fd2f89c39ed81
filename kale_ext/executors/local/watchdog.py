"""Holds one task to its memory and runtime limits."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from kale_ext.executors.local.memory import MemoryMeter, family_of
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.resources.names import MEMORY, RUNTIME
from kale_ext.resources.quantities import show
from kale_ext.store.attempt import Attempt

_LOOK_SECONDS = 0.02


class Watchdog:
    def __init__(self, task: Task, pid: int, is_new: bool, stop: Callable[[Failure], None]) -> None:
        """Make it before the process has the task. `stop` is to end the process."""
        self._task, self._pid, self._stop = task, pid, stop
        self._attempt = Attempt(Path(task.folder))
        self._footprint = MemoryMeter(pid, is_new) if task.memory_limit else None
        self._began: float | None = None
        self._lock = threading.Lock()
        self._over = threading.Event()

    def watch(self, ended: threading.Event) -> None:
        while not self._over.wait(_LOOK_SECONDS) and not ended.is_set():
            self._look(is_last=False)

    def finish(self) -> None:
        """The task is done. After this last look, for a peak of memory, `stop` is not called."""
        self._look(is_last=True)

    def _look(self, is_last: bool) -> None:
        with self._lock:
            if self._over.is_set():
                return
            failure = self._memory_failure() or self._runtime_failure()
            if failure or is_last:
                self._over.set()
            if failure:
                family = family_of(self._pid)  # Some may have left its process group.
                self._stop(failure)
                for process in family:
                    with suppress(psutil.Error):
                        process.kill()

    def _memory_failure(self) -> Failure | None:
        limit = self._task.memory_limit
        if not self._footprint or not limit or not (used := self._footprint.beyond(limit)):
            return None
        details = {"used": show(MEMORY, used), "limit": show(MEMORY, limit)}
        message = "The step was stopped: it used {used} of memory, and its limit is {limit}.".format(
            **details
        )
        return Failure("memory", message, *self._place(), code="memory-limit", details=details)

    def _runtime_failure(self) -> Failure | None:
        if not (limit := self._task.runtime_limit):
            return None
        if self._began is None and self._has_reached_a_cell():
            self._began = time.monotonic()
        if self._began is None or (seconds := time.monotonic() - self._began) <= limit:
            return None
        details = {"used": show(RUNTIME, seconds), "limit": show(RUNTIME, limit)}
        message = "The step was stopped: it ran for {used}, and its runtime limit is {limit}.".format(
            **details
        )
        return Failure("runtime", message, *self._place(), code="runtime-limit", details=details)

    def _has_reached_a_cell(self) -> bool:
        """Starting Python and importing take a time that depends on the engine, not on the step."""
        with suppress(OSError):
            return self._attempt.outputs_file.stat().st_size > 0
        return False

    def _place(self) -> tuple[str | None, int | None]:
        """Loading its inputs is put down to its first cell, and saving its values to its last."""
        code_spans = self._task.part.code_spans
        nearest = code_spans[-1 if self._has_reached_a_cell() else 0].cell if code_spans else None
        cell, line = self._attempt.last_place()
        return cell or nearest, line
