"""The interface of an executor, which decides where steps' processes run.

The scheduler does all else: order, cache, budget, retries and repair.
"""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kale_ext.model.changes import Change
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces


@dataclass(eq=False, kw_only=True)
class Process:
    """The process of one job. When a task is reported done, its attempt is in `task.folder`."""

    status: int | None = None
    ended: threading.Event = field(default_factory=threading.Event)
    stopped: Failure | None = None
    """Why the executor ended the process, as for passing a limit."""
    lost: bool = False
    """Whether the process's machine went away.

    The process is then certainly dead, and the step not to blame.
    """

    is_held: bool = False
    """Whether the task that runs ahead has reached an outside effect, and waits for `release`."""

    def send(self, task: Task) -> None:
        """Give the process its next task, without blocking."""
        raise NotImplementedError

    def release(self) -> None:
        """Let a held task go on to its end, without blocking."""
        raise NotImplementedError

    def close(self) -> None:
        """Ask the process to clean up and end."""
        raise NotImplementedError

    def kill(self) -> None:
        """End the process at once, also if native code keeps it from noticing `close`."""
        self.close()


ProcessCallback = Callable[[Process], None]
"""Called, from another thread, when a process is held, has finished a task, or has ended."""


@dataclass(frozen=True, slots=True)
class ExecutorContext:
    """What an executor is given for one run."""

    folder: Path
    """The run's folder. What starting a process prints goes to its engine.log."""
    report: ProcessCallback
    notice: Callable[[str], None]
    """Tells the user something. It is safe to call in any thread."""


class Executor(Protocol):
    """Starts the processes of one run. `close` is called at the end, whichever of the other methods were."""

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        """Wait until a machine can answer the other methods, as a queue may take hours to give one.

        Returns False if the caller `gives_up` first. Raises UsageError if no machine will do.
        """

    def capacity(self) -> Capacity:
        """The resources of the machines on which steps run. On a cluster it may grow, and must be quick."""

    def interpreter(self) -> str:
        """A text that changes when the Python that runs the steps does."""

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        """The releases installed on the search path, by top-level module.

        It is asked for every step, so it must be quick.
        """

    def library_change(self, traces: Traces) -> Change | None:
        """The first change to the installed files that a part used, where the steps run. It must be quick."""

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        """Keep these blobs from `gc` until the run ends. Returns the sizes of those that are stored."""

    def open(self, context: ExecutorContext) -> None:
        """Get ready to start processes.

        It is called once, before the first `start`, and never in a run that is wholly cached.
        """

    def start(self, allocation: Allocation) -> Process:
        """Start a process with these resources, without blocking."""

    def close(self) -> None:
        """End every process at once."""


def has_machines(executor: Executor) -> bool:
    """Whether the executor has a machine already."""
    return executor.wait_for_machines(lambda text: None, lambda: True)


def executor_failure(error: Exception, code: FailureCode, message: str) -> Failure:
    """The failure of a step that an exception in the executor itself has stopped."""
    details = {"cause": str(error)}
    return Failure("engine", message, code=code, exception=type(error).__name__, details=details)
