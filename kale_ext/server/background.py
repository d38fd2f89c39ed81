"""The runs and sweeps that go on in the server, each in a thread, and the callers who wait for news."""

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

Record = TypeVar("Record", RunRecord, SweepRecord)

# Those that have ended are on disk. A few stay here for one that could not write its own last record.
ENDED_KEPT = 20
SECONDS_TO_STOP = 15


@dataclass(frozen=True)
class Work(Generic[Record]):
    record: Record
    execute: Callable[[Callable[[Record], None]], Record]
    """Takes what to call at each change."""
    cancel: Callable[[], None]
    fail: Callable[[str], None]
    """Puts in the record why `execute` raised."""
    copy: Callable[[Record], Record] = deepcopy


def work_of(run: Run) -> Work[RunRecord]:
    def fail(reason: str) -> None:
        run.record.status, run.record.error = "failed", Failure("engine", reason, code="run-error")

    def execute(report: Callable[[RunRecord], None]) -> RunRecord:
        return run.execute(lambda event: report(event.record))

    return Work(run.record, execute, run.cancel, fail, _snapshot)


def _snapshot(record: RunRecord) -> RunRecord:
    """Only of what a run changes in place. A deep copy at each event would take longer than a light step."""
    changing = {name: copy(getattr(record, name)) for name in ("metrics", "metric_flags", "notices")}
    return replace(
        record, steps=list(map(copy, record.steps)), setup=list(map(copy, record.setup)), **changing
    )


class Background(Generic[Record]):
    """Its attributes belong to the event loop; the thread hands over copies."""

    def __init__(self, work: Work[Record], kind: str, log: logging.Logger) -> None:
        self.record: Record = deepcopy(work.record)
        self.ended = asyncio.Event()
        self._work: Work[Record] = work
        self._kind, self._log = kind, log
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        Thread(target=self._execute, name=f"kale-{kind}-{work.record.id}", daemon=True).start()

    def cancel(self) -> None:
        self._work.cancel()

    async def next_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def _execute(self) -> None:
        record = self._work.record
        try:
            record = self._work.execute(lambda changed: self._report(changed, last=False))
        except Exception as error:
            if not isinstance(error, KaleError | OSError):
                self._log.exception("Kale %s %s stopped on an internal error", self._kind, record.id)
            self._work.fail(str(error) or type(error).__name__)
        self._report(record, last=True)

    def _report(self, record: Record, *, last: bool) -> None:
        # It is over for its watchers only once it has written all that it writes.
        if last or record.status == "running":
            with suppress(RuntimeError):  # the loop is closed, so nobody is left to tell
                self._loop.call_soon_threadsafe(self._publish, self._work.copy(record), last)

    def _publish(self, record: Record, last: bool) -> None:
        self.record = record
        if last:
            self.ended.set()
        self._changed.set()
        self._changed = asyncio.Event()


class Backgrounds(Generic[Record]):
    def __init__(self, kind: str, log: logging.Logger) -> None:
        self._kind, self._log = kind, log
        self._known: dict[tuple[Path, str], Background[Record]] = {}
        self._closed = False

    def start(self, notebook: Path, work: Work[Record]) -> Background[Record]:
        if self._closed:
            raise UsageError(f"The server is stopping, and starts no more {self._kind}s.")
        ended = [key for key, known in self._known.items() if known.ended.is_set()]
        if (key := (notebook, work.record.id)) in self._known and key not in ended:
            raise UsageError(f"{self._kind.title()} {work.record.id} is still running.")
        for old in ended[:-ENDED_KEPT]:
            del self._known[old]
        started = self._known[key] = Background(work, self._kind, self._log)
        return started

    def of(self, notebook: Path) -> dict[str, Background[Record]]:
        """By id."""
        return {name: known for (path, name), known in self._known.items() if path == notebook}

    async def close(self) -> None:
        """Cancel each, and wait until its processes are gone."""
        self._closed = True
        active = [known for known in self._known.values() if not known.ended.is_set()]
        for known in active:
            known.cancel()
        try:
            async with asyncio.timeout(SECONDS_TO_STOP):
                for known in active:
                    await known.ended.wait()
        except TimeoutError:
            self._log.warning("A Kale %s was still stopping after %d seconds", self._kind, SECONDS_TO_STOP)
