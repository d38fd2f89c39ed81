"""Holds one task to its memory and runtime limits."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from kale_ext.executors.local.memory import MemoryMeter, descendants_of
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.resources.names import MEMORY, RUNTIME
from kale_ext.resources.quantities import format_amount
from kale_ext.store.attempt import Attempt

_POLL_SECONDS = 0.02


class Watchdog:
    """Watches a process while it runs one task, and stops it if it passes a limit."""

    def __init__(self, task: Task, pid: int, is_new: bool, stop: Callable[[Failure], None]) -> None:
        """Make the watchdog before the process has the task. `stop` must end the process."""
        self._task, self._pid, self._stop = task, pid, stop
        self._attempt = Attempt(Path(task.folder))
        self._memory = MemoryMeter(pid, is_new) if task.memory_limit else None
        self._seconds = 0.0
        self._running_since: float | None = None
        """When the clock was last read, if the part was running then."""
        self._lock = threading.Lock()
        self._over = threading.Event()

    def watch(self, ended: threading.Event) -> None:
        """Check the limits until the task is done, or the process has `ended`."""
        while not self._over.wait(_POLL_SECONDS) and not ended.is_set():
            self._check(is_last=False)

    def finish(self) -> None:
        """Check one last time, for a peak of memory, as the task is done.

        After this, `stop` is not called.
        """
        self._check(is_last=True)

    def _check(self, is_last: bool) -> None:
        with self._lock:
            if self._over.is_set():
                return
            failure = self._memory_failure() or self._runtime_failure()
            if failure or is_last:
                self._over.set()
            if failure:
                descendants = descendants_of(self._pid)  # Some may have left its process group.
                self._stop(failure)
                for process in descendants:
                    with suppress(psutil.Error):
                        process.kill()

    def _memory_failure(self) -> Failure | None:
        limit = self._task.memory_limit
        if not self._memory or not limit:
            return None
        used = self._memory.beyond(limit)
        if not used:
            return None
        details = {"used": format_amount(MEMORY, used), "limit": format_amount(MEMORY, limit)}
        message = "The step was stopped: it used {used} of memory, and its limit is {limit}.".format(
            **details
        )
        return Failure("memory", message, *self._place(), code="memory-limit", details=details)

    def _runtime_failure(self) -> Failure | None:
        if not (limit := self._task.runtime_limit):
            return None
        now = time.monotonic()
        if self._running_since is not None:
            self._seconds += now - self._running_since
        self._running_since = now if self._has_reached_a_cell() and not self._is_held() else None
        if self._seconds <= limit:
            return None
        details = {"used": format_amount(RUNTIME, self._seconds), "limit": format_amount(RUNTIME, limit)}
        message = "The step was stopped: it ran for {used}, and its runtime limit is {limit}.".format(
            **details
        )
        return Failure("runtime", message, *self._place(), code="runtime-limit", details=details)

    def _is_held(self) -> bool:
        return self._attempt.held_file.exists() and not self._attempt.release_file.exists()

    def _has_reached_a_cell(self) -> bool:
        """Whether the notebook's code has begun.

        Starting Python and importing take a time that depends on the engine, not on the step.
        """
        with suppress(OSError):
            return self._attempt.outputs_file.stat().st_size > 0
        return False

    def _place(self) -> tuple[str | None, int | None]:
        """The cell and line to blame.

        Loading inputs is put down to the first cell, and saving values to the last.
        """
        code_spans = self._task.part.code_spans
        nearest = code_spans[-1 if self._has_reached_a_cell() else 0].cell if code_spans else None
        cell, line = self._attempt.last_cell_and_line()
        return cell or nearest, line
