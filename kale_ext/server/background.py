"""The runs and sweeps that go on in the server, each in a thread, and the callers who wait for a change."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Thread
from typing import Generic, TypeVar

from kale_ext.model.errors import KaleError, UsageError
from kale_ext.model.run import Failure, RunRecord
from kale_ext.model.sweep import SweepRecord
from kale_ext.runs.run import Run
from kale_ext.server.activity import Activity
from kale_ext.store.project import ProjectStore

_LOG = logging.getLogger(__name__)

Record = TypeVar("Record", RunRecord, SweepRecord)

# An execution that has ended is on disk. A few stay in memory, for one that could not write its last record.
MAX_ENDED_KEPT = 20


@dataclass(frozen=True)
class PreparedExecution(Generic[Record]):
    """A run or a sweep that has not started, behind one interface."""

    record: Record
    execute: Callable[[Callable[[Record], None]], Record]
    """Carries it out, and calls its argument with the record at each change."""
    cancel: Callable[[], None]
    fail: Callable[[str], None]
    """Puts in the record why `execute` raised."""
    copy: Callable[[Record], Record] = deepcopy
    """Copies the record, so that the event loop can read it while the thread goes on."""


def execution_of_run(run: Run) -> PreparedExecution[RunRecord]:
    def fail(reason: str) -> None:
        run.record.status = "failed"
        run.record.error = Failure("engine", reason, code="run-error")

    def execute(report: Callable[[RunRecord], None]) -> RunRecord:
        return run.execute(lambda event: report(event.record))

    return PreparedExecution(run.record, execute, run.cancel, fail, _copy_run_record)


def _copy_run_record(record: RunRecord) -> RunRecord:
    """Copy only what a run changes in place. A deep copy at each event takes longer than a light step."""
    changing = {name: copy(getattr(record, name)) for name in ("metrics", "metric_flags", "notices")}
    return replace(
        record, steps=list(map(copy, record.steps)), setup=list(map(copy, record.setup)), **changing
    )


class BackgroundExecution(Generic[Record]):
    """A run or a sweep in a thread of its own, which starts at once.

    The attributes belong to the event loop; the thread hands over copies of the record.
    """

    def __init__(
        self, notebook: Path, prepared: PreparedExecution[Record], kind: str, activity: Activity
    ) -> None:
        self.record: Record = deepcopy(prepared.record)
        self.started_as = notebook
        self.notebook, self.key = notebook, self.record.notebook_key
        """The folder of `notebook`, and `key`, say whose this is. A move to another folder changes both."""
        self.ended = asyncio.Event()
        self._prepared: PreparedExecution[Record] = prepared
        self._kind = kind
        self._activity = activity
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        Thread(target=self._execute, name=f"kale-{kind}-{prepared.record.id}", daemon=True).start()
        activity.begin()

    def belongs_to(self, store: ProjectStore) -> bool:
        return self.notebook.parent == store.notebook_folder and self.key == store.key

    def cancel(self) -> None:
        self._prepared.cancel()

    async def next_change(self, seconds: float) -> None:
        """Wait until `record` changes, but no longer than `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def _execute(self) -> None:
        record = self._prepared.record
        try:
            record = self._prepared.execute(lambda changed: self._report(changed, last=False))
        except Exception as error:
            if isinstance(error, KaleError | OSError):
                _LOG.debug("The %s %s could not go on", self._kind, record.id, exc_info=True)
            else:
                _LOG.exception("Kale %s %s stopped on an internal error", self._kind, record.id)
            self._prepared.fail(str(error) or type(error).__name__)
        self._report(record, last=True)

    def _report(self, record: Record, *, last: bool) -> None:
        # Watchers see a final status only once the execution has written all its files.
        if last or record.status == "running":
            with suppress(RuntimeError):  # The loop is closed, so nobody is left to tell.
                self._loop.call_soon_threadsafe(self._publish, self._prepared.copy(record), last)

    def _publish(self, record: Record, last: bool) -> None:
        self.record = record
        if last:
            self.ended.set()
            self._activity.end()
        self._changed.set()
        self._changed = asyncio.Event()


class ExecutionRegistry(Generic[Record]):
    """The runs, or the sweeps, that this server has started. `kind` is their name in messages."""

    def __init__(self, kind: str, activity: Activity) -> None:
        self._kind = kind
        self._activity = activity
        self._executions: dict[tuple[Path, str], BackgroundExecution[Record]] = {}
        self._closed = False

    def start(self, notebook: Path, prepared: PreparedExecution[Record]) -> BackgroundExecution[Record]:
        """Start an execution. Raises UsageError if it is running already, or the server is stopping."""
        if self._closed:
            raise UsageError(f"The server is stopping, and starts no more {self._kind}s.")
        ended = [key for key, execution in self._executions.items() if execution.ended.is_set()]
        key = (notebook.parent, prepared.record.id)
        if key in self._executions and key not in ended:
            raise UsageError(f"{self._kind.title()} {prepared.record.id} is still running.")
        for old in ended[:-MAX_ENDED_KEPT]:
            del self._executions[old]
        self._executions[key] = BackgroundExecution(notebook, prepared, self._kind, self._activity)
        return self._executions[key]

    def all(self) -> list[BackgroundExecution[Record]]:
        """The executions, including those that have ended lately."""
        return list(self._executions.values())

    def of(self, notebook: Path) -> dict[str, BackgroundExecution[Record]]:
        """A notebook's executions by id, under whichever name they were started."""
        store = ProjectStore(notebook)
        return {each.record.id: each for each in self.all() if each.belongs_to(store)}

    def find(self, notebook: Path, name: str) -> BackgroundExecution[Record] | None:
        """A notebook's execution with this id. The path that it was started under will do too."""
        for each in reversed(self.all()):
            if each.record.id == name and (
                each.started_as == notebook or each.belongs_to(ProjectStore(notebook))
            ):
                return each
        return None

    def forget(self, name: str) -> None:
        """Drop the execution with this id, if it has ended."""
        for key, each in list(self._executions.items()):
            if each.record.id == name and each.ended.is_set():
                del self._executions[key]

    async def close(self, timeout: float) -> None:
        """Cancel every execution, and wait up to `timeout` seconds until its processes are gone."""
        self._closed = True
        active = [execution for execution in self._executions.values() if not execution.ended.is_set()]
        for execution in active:
            execution.cancel()
        try:
            async with asyncio.timeout(timeout):
                for execution in active:
                    await execution.ended.wait()
        except TimeoutError:
            _LOG.warning("A Kale %s was still stopping after %g seconds", self._kind, timeout)
