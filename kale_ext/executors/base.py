"""Where steps' processes run. The driver does all else: order, cache, budget, retries and repair."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.task import Task


@dataclass(eq=False, kw_only=True)
class Process:
    """The process of one job. When a task is reported done, its attempt is in `task.folder`."""

    status: int | None = None
    ended: threading.Event = field(default_factory=threading.Event)
    stopped: Failure | None = None
    """Why the back end ended it, as for passing a limit."""
    lost: bool = False
    """Its machine went away. It is certainly dead, and the step is not to blame."""

    def send(self, task: Task) -> None:
        """Must not block."""
        raise NotImplementedError

    def close(self) -> None:
        """It cleans up and ends."""
        raise NotImplementedError

    def kill(self) -> None:
        """It ends at once, also if native code keeps it from hearing `close`."""
        self.close()


ProcessCallback = Callable[[Process], None]
"""Called, from another thread, when a process has finished a task and again when it has ended."""


@dataclass(frozen=True, slots=True)
class ExecutorContext:
    """What a back end is given for one run."""

    folder: Path
    """The run's own. What starting a process prints goes to its engine.log."""
    report: ProcessCallback
    notice: Callable[[str], None]
    """Tells the user something. Safe in any thread."""


class Executor(Protocol):
    """`close` is called at the end, whichever of the others were."""

    def capacity(self) -> Capacity: ...

    def interpreter(self) -> str:
        """Changes when the Python that runs the steps does."""

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        """What is installed there, by top-level module. Asked for every step, so it must be quick."""

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        """The sizes of those that are stored, which `gc` now spares until the run ends."""

    def open(self, context: ExecutorContext) -> None:
        """Called once, before the first `start`. A run that is wholly cached never calls it."""

    def start(self, allocation: Allocation) -> Process:
        """Must not block."""

    def close(self) -> None:
        """End every process at once."""


def failure_from(error: Exception, code: FailureCode, message: str) -> Failure:
    """The failure of a step that an exception in the executor itself has stopped."""
    details = {"cause": str(error)}
    return Failure("engine", message, code=code, exception=type(error).__name__, details=details)
