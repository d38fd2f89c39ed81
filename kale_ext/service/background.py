"""The runs that go on in the server, each in a thread, and the callers who wait for news of them."""

import asyncio
import logging
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from threading import Thread

from kale_ext.model.errors import KaleError, UsageError
from kale_ext.model.run import Failure, RunRecord
from kale_ext.service.run import Run

# Ended runs are on disk. A few stay here for a run that could not write its own last record.
ENDED_RUNS_KEPT = 20
SECONDS_TO_STOP = 15


class BackgroundRun:
    """Its attributes belong to the event loop; the run's thread hands over copies."""

    def __init__(self, run: Run, log: logging.Logger) -> None:
        self.record = deepcopy(run.record)
        self.ended = asyncio.Event()
        self._run = run
        self._log = log
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        Thread(target=self._execute, name=f"kale-run-{run.record.id}", daemon=True).start()

    def cancel(self) -> None:
        self._run.cancel()

    async def next_change(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()

    def _execute(self) -> None:
        record = self._run.record
        try:
            record = self._run.execute(lambda event: self._report(event.record, last=False))
        except Exception as error:
            if not isinstance(error, KaleError | OSError):
                self._log.exception("Kale run %s stopped on an internal error", record.id)
            record.status = "failed"
            record.error = Failure("engine", str(error) or type(error).__name__)
        self._report(record, last=True)

    def _report(self, record: RunRecord, *, last: bool) -> None:
        # A run is over for its watchers only once it has written all that it writes.
        if last or record.status == "running":
            with suppress(RuntimeError):  # the loop is closed, so nobody is left to tell
                self._loop.call_soon_threadsafe(self._publish, deepcopy(record), last)

    def _publish(self, record: RunRecord, last: bool) -> None:
        self.record = record
        if last:
            self.ended.set()
        self._changed.set()
        self._changed = asyncio.Event()


class BackgroundRuns:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._runs: dict[tuple[Path, str], BackgroundRun] = {}
        self._closed = False

    def start(self, notebook: Path, run: Run) -> BackgroundRun:
        if self._closed:
            raise UsageError("The server is stopping, and starts no more runs.")
        ended = [key for key, known in self._runs.items() if known.ended.is_set()]
        for key in ended[:-ENDED_RUNS_KEPT]:
            del self._runs[key]
        started = self._runs[notebook, run.record.id] = BackgroundRun(run, self._log)
        return started

    def of(self, notebook: Path) -> dict[str, BackgroundRun]:
        """By run id."""
        return {run_id: run for (path, run_id), run in self._runs.items() if path == notebook}

    async def close(self) -> None:
        """Cancel every run, and wait until its processes are gone."""
        self._closed = True
        active = [run for run in self._runs.values() if not run.ended.is_set()]
        for run in active:
            run.cancel()
        try:
            async with asyncio.timeout(SECONDS_TO_STOP):
                for run in active:
                    await run.ended.wait()
        except TimeoutError:
            self._log.warning("A Kale run was still stopping after %d seconds", SECONDS_TO_STOP)
