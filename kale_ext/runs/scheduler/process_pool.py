"""The processes of a run: which part is in which, which may take another, and when each ends."""

import time
from dataclasses import dataclass

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.store.attempt import Attempt

_CLEAN_UP_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class RunningTask:
    part: Part
    attempt: Attempt
    sent: float


class ProcessPool:
    def __init__(self, executor: Executor, context: ExecutorContext) -> None:
        self.busy: dict[Process, RunningTask] = {}
        self.allocations: dict[Process, Allocation] = {}
        """What each process was started with."""
        self._executor, self._context = executor, context
        self._ran_in: dict[str, Process] = {}
        self._reusable: set[Process] = set()
        self._kept_alive: set[Process] = set()

    def process_of(self, part: str | None) -> Process | None:
        """The one that ran this part, if it can take another."""
        process = self._ran_in.get(part or "")
        return process if process in self._reusable else None

    def start(self, allocation: Allocation) -> Process:
        if not self.allocations:
            self._executor.open(self._context)
        self.allocations[process := self._executor.start(allocation)] = allocation
        return process

    def assign(self, process: Process, part: Part, attempt: Attempt) -> None:
        self.busy[process], self._ran_in[part.id] = RunningTask(part, attempt, time.time()), process

    def work_done_by(self, process: Process) -> RunningTask | None:
        if process.ended.is_set():
            self._reusable.discard(process)
        return self.busy.pop(process, None)

    def rest(self, process: Process, keep_alive: bool, job_goes_on: bool) -> None:
        if keep_alive:
            self._kept_alive.add(process)
        if (job_goes_on or process in self._kept_alive) and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._reusable.discard(process)
            process.close()

    def discard(self, parts: list[str]) -> None:
        """A process that ran one of these has state that the run must not build on."""
        for process in filter(None, {self._ran_in.pop(part, None) for part in parts}):
            self._reusable.discard(process)
            if process not in self._ran_in.values():
                process.close()
                # It may hold a lock or a port that its successor needs.
                process.ended.wait(_CLEAN_UP_SECONDS)

    def let_clean_up(self, in_a_hurry: bool) -> None:
        deadline = time.monotonic() + (1 if in_a_hurry else _CLEAN_UP_SECONDS)
        idle = [process for process in self.allocations if process not in self.busy]
        for process in idle:
            process.close()
        for process in idle:
            process.ended.wait(max(deadline - time.monotonic(), 0))
