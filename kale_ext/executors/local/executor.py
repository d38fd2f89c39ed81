"""Runs steps in processes of this machine."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from kale_ext.executors.base import ExecutorContext, Process, ProcessCallback
from kale_ext.executors.installed_packages import forget_packages, interpreter_of, packages_on
from kale_ext.executors.kernel import Kernel
from kale_ext.executors.local.capacity import capacity_here
from kale_ext.executors.local.processes import Starter, starter_for
from kale_ext.model.changes import Change, library_change
from kale_ext.model.resources import Allocation, Capacity
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.resources.allocator import TMPDIR_VARIABLES
from kale_ext.store.blobs import Blobs
from kale_ext.store.project import blobs_of


class LocalExecutor:
    """The `Executor` for this machine. `imports` are the modules that a forkserver may import ahead."""

    def __init__(self, kernel: Kernel, folder: Path, imports: tuple[str, ...]) -> None:
        self._kernel, self._folder, self._imports = kernel, folder, imports
        self._starters: dict[frozenset[tuple[str, str]], Starter] = {}
        self._opened = ExitStack()
        forget_packages()

    def wait_for_machines(self, notice: Callable[[str], None], gives_up: Callable[[], bool]) -> bool:
        return True

    def capacity(self) -> Capacity:
        return capacity_here(self._folder, self._kernel.environment())

    def interpreter(self) -> str:
        return interpreter_of(self._kernel.python)

    def packages(self, search_path: tuple[str, ...]) -> dict[str, str]:
        return packages_on(search_path)

    def library_change(self, traces: Traces) -> Change | None:
        return library_change(traces)

    def claim_blobs(self, digests: Iterable[str]) -> dict[str, int]:
        return Blobs([blobs_of(self._folder)]).claim(digests)

    def open(self, context: ExecutorContext) -> None:
        self._report = context.report
        self._log = self._opened.enter_context((context.folder / "engine.log").open("ab"))

    def start(self, allocation: Allocation) -> Process:
        variables = dict(allocation.variables)
        if tmpdir := variables.get("TMPDIR"):
            try:
                variables |= dict.fromkeys(TMPDIR_VARIABLES, self._writable(tmpdir))
            except OSError as error:
                message = f"The step's tmpdir, '{tmpdir}', cannot be written to: {error.strerror}."
                details = {"folder": tmpdir, "cause": str(error.strerror)}
                failure = Failure("engine", message, code="tmpdir-unwritable", details=details)
                return _Unstarted(self._report, stopped=failure)
        # Libraries read their thread counts when imported, so each environment has its own forkserver.
        key = frozenset(variables.items())
        if key not in self._starters:
            kernel = replace(self._kernel, variables=self._kernel.variables | variables)
            self._starters[key] = starter_for(kernel, self._folder, self._imports, self._log, self._report)
            self._opened.callback(self._starters[key].stop)
        return self._starters[key].start()

    def close(self) -> None:
        self._opened.close()

    def _writable(self, tmpdir: str) -> str:
        """Make the temporary folder, and return its absolute path.

        Raises OSError if it cannot be written to, where Python would silently take another folder.
        """
        folder = self._folder / os.path.expanduser(os.path.expandvars(tmpdir))
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return os.path.abspath(folder)


@dataclass(eq=False)
class _Unstarted(Process):
    """A process that could not be started. It fails its task, for the reason in `stopped`."""

    report: ProcessCallback

    def send(self, task: Task) -> None:
        self.close()
        self.report(self)

    def close(self) -> None:
        self.status = 1
        self.ended.set()
