"""The processes of a run: which part is in which, which may take another, and when each ends."""

import time
from dataclasses import dataclass

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.store.attempt import Attempt

_CLEAN_UP_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class RunningTask:
    """A part that has been sent to a process."""

    part: Part
    state: NamespaceState
    """The namespace that the part was given."""
    attempt: Attempt
    sent: float
    """When the part was sent, in Unix time."""


class ProcessPool:
    """Starts processes on an executor, and keeps those alive that a later part may have to run in."""

    def __init__(self, executor: Executor, context: ExecutorContext) -> None:
        self.busy: dict[Process, RunningTask] = {}
        self.allocations: dict[Process, Allocation] = {}
        """What each process was started with."""
        self._executor = executor
        self._context = context
        self._ran_in: dict[str, Process] = {}
        self._reusable: set[Process] = set()
        self._kept_alive: set[Process] = set()

    def process_of(self, part: str | None) -> Process | None:
        """The process that ran this part, if it can take another."""
        process = self._ran_in.get(part or "")
        return process if process in self._reusable else None

    def start(self, allocation: Allocation) -> Process:
        """Start a process. The first one also opens the executor, which a wholly cached run never needs."""
        if not self.allocations:
            self._executor.open(self._context)
        process = self._executor.start(allocation)
        self.allocations[process] = allocation
        return process

    def assign(self, process: Process, task: RunningTask) -> None:
        self.busy[process] = task
        self._ran_in[task.part.id] = process

    def finished_task(self, process: Process) -> RunningTask | None:
        """The task of a process that has reported, if it had one. The process is no longer busy."""
        if process.ended.is_set():
            self._reusable.discard(process)
        return self.busy.pop(process, None)

    def release(self, process: Process, keep_alive: bool, job_goes_on: bool) -> None:
        """Close a process after its task, unless its job has more parts or it must outlive the job."""
        if keep_alive:
            self._kept_alive.add(process)
        if (job_goes_on or process in self._kept_alive) and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._reusable.discard(process)
            process.close()

    def discard(self, parts: list[str]) -> None:
        """Retire the processes that ran these parts: the run must not build on the state that is in them."""
        for process in {self._ran_in.pop(part) for part in parts if part in self._ran_in}:
            self._reusable.discard(process)
            if process not in self._ran_in.values():
                process.close()
                # It may hold a lock or a port that its successor needs.
                process.ended.wait(_CLEAN_UP_SECONDS)

    def close_idle(self, in_a_hurry: bool) -> None:
        """Close the processes that have no task, and give them time to run their exit handlers."""
        deadline = time.monotonic() + (1 if in_a_hurry else _CLEAN_UP_SECONDS)
        idle = [process for process in self.allocations if process not in self.busy]
        for process in idle:
            process.close()
        for process in idle:
            process.ended.wait(max(deadline - time.monotonic(), 0))
