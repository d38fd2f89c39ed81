"""The processes of a run: which part is in which, which may take another, and when each ends."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from kale_ext.executors.base import Executor, ExecutorContext, Process
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.resources import Allocation
from kale_ext.model.task import Place, Task
from kale_ext.store.attempt import LOST_WRITE_EXIT_CODE, Attempt

_CLEAN_UP_SECONDS = 10.0


@dataclass(slots=True)
class SentTask:
    """A part that has been sent to a process."""

    part: Part
    state: NamespaceState
    """The namespace that the part was given."""
    attempt: Attempt
    process: Process
    place: Place
    hold: bool
    """Whether the part would still be held before an outside effect, and so has had none."""
    sent: float
    """When the part was sent, in Unix time."""
    submodules: tuple[str, ...] = ()
    """The submodules that the part is to import first, because the code of a part above imported them."""
    held_at: float | None = None
    """When the part was found held, if it still is."""
    has_turn: bool = False
    """Whether the part's turn has come while it ran, and the values that it was given have been checked."""
    spreadable: tuple[Task, Allocation] | None = None
    """What was sent, and with which resources, if the part's loops may get prefetchers on a cluster."""


class ProcessPool:
    """Starts processes on an executor, and keeps those alive that a later part may have to run in."""

    def __init__(self, executor: Executor, context: ExecutorContext) -> None:
        self.busy: dict[Process, SentTask] = {}
        self.tasks: dict[str, SentTask] = {}
        """The latest task of each part."""
        self.allocations: dict[Process, Allocation] = {}
        """What each process was started with."""
        self.main: Process | None = None
        """The process of the main line, while there is one."""
        self._executor = executor
        self._context = context
        self._reusable: set[Process] = set()
        self._kept_alive: set[Process] = set()

    @property
    def held(self) -> list[SentTask]:
        """The tasks that wait for their turn before an outside effect."""
        return [task for task in self.busy.values() if task.held_at is not None]

    @property
    def is_working(self) -> bool:
        """Whether any task is running, and not held."""
        return len(self.busy) > len(self.held)

    def process_of(self, part: str | None) -> Process | None:
        """The process that ran this part, if it can take another."""
        task = self.tasks.get(part or "")
        return task.process if task and task.process in self._reusable else None

    def parts_in(self, process: Process) -> list[str]:
        """The parts whose latest task went to this process."""
        return [part for part, task in self.tasks.items() if task.process is process]

    def start(self, allocation: Allocation) -> Process:
        """Start a process. The first one also opens the executor, which a wholly cached run never needs."""
        if not self.allocations:
            self._executor.open(self._context)
        process = self._executor.start(allocation)
        self.allocations[process] = allocation
        return process

    def assign(self, task: SentTask) -> None:
        self.busy[task.process] = self.tasks[task.part.id] = task
        if task.place == "main":
            self.main = task.process

    def task_of(self, process: Process) -> SentTask | None:
        """The task of a process that has reported, if it has one."""
        if process.ended.is_set():
            self._forget(process)
        return self.busy.get(process)

    def release(self, process: Process, keep_alive: bool, job_goes_on: bool) -> None:
        """Close a process after its task, unless it has more parts to run or must outlive them."""
        del self.busy[process]
        if keep_alive:
            self._kept_alive.add(process)
        is_wanted = job_goes_on or process is self.main or process in self._kept_alive
        if is_wanted and not process.ended.is_set():
            self._reusable.add(process)
        else:
            self._forget(process)
            process.close()

    def retire(self, processes: Iterable[Process]) -> None:
        """End these processes: the run must not build on the state that is in them."""
        for process in set(processes):
            self._forget(process)
            process.close()
            if self.busy.pop(process, None):
                process.kill()
            # It may hold a lock or a port that its successor needs.
            process.ended.wait(_CLEAN_UP_SECONDS)

    def drop(self, process: Process) -> None:
        """End a process that has had no outside effect, without waiting for it or letting it clean up."""
        self._forget(process)
        self.busy.pop(process, None)
        process.kill()
        process.close()

    def _forget(self, process: Process) -> None:
        self._reusable.discard(process)
        if process is self.main:
            self.main = None

    def close_idle(self, in_a_hurry: bool) -> None:
        """Close the processes that have no task, and give them time to run their exit handlers.

        Raises OSError if one of them could not write a file that the notebook had left open.
        """
        deadline = time.monotonic() + (1 if in_a_hurry else _CLEAN_UP_SECONDS)
        idle = [process for process in self.allocations if process not in self.busy]
        for process in idle:
            process.close()
        for process in idle:
            process.ended.wait(max(deadline - time.monotonic(), 0))
        for process, task in {task.process: task for task in self.tasks.values()}.items():
            if process.status == LOST_WRITE_EXIT_CODE and task.attempt.manifest() and not in_a_hurry:
                raise OSError(task.attempt.lost_write_message())
