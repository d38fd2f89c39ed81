"""The run lock: one run or sweep of a notebook at a time, as their steps write and read the same files.

Whoever gets the lock also completes the records of the runs and sweeps that were killed earlier.
"""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.store import nested_runs
from kale_ext.store.project import LOCK_FILE, ProjectStore
from kale_ext.util.file_lock import holding_if_free, is_held

_LOG = logging.getLogger(__name__)

QUEUED_NOTICE = "Queued behind another run or sweep of this notebook, as the two might write the same files."
_SECONDS_BETWEEN_TRIES = 0.1


class RunLock:
    """A notebook's run lock, and the markers of its runs and sweeps that have not recorded their end."""

    def __init__(self, notebook: Path, key: str = "") -> None:
        """The arguments are those of `ProjectStore`."""
        self._notebook = notebook
        self._store = ProjectStore(notebook, key)
        self._folder = self._store.folder / "underway" / self._store.key

    def is_held(self) -> bool:
        """Whether a run, a sweep or a restore has the lock now."""
        return is_held(self._folder / LOCK_FILE)

    def is_held_above(self) -> bool:
        """Whether this process was started by a step of the run that has the lock."""
        return os.path.realpath(self._folder) in nested_runs.locks_above()

    def for_steps(self) -> str:
        """The value of `LOCKS_VARIABLE` for the steps that run under this lock."""
        return json.dumps([*nested_runs.locks_above(), os.path.realpath(self._folder)])

    @contextmanager
    def mark_unfinished(
        self, kind: str, name: str, is_recorded: Callable[[], bool] = lambda: True
    ) -> Iterator[None]:
        """Keep a marker for a "run" or a "sweep" with this id, until its end is recorded.

        A kill leaves the marker behind, which spares the next run from reading every record to find the
        killed ones.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        marker = self._folder / f"{name}.{kind}"
        marker.touch()
        yield
        if is_recorded():
            marker.unlink(missing_ok=True)

    @contextmanager
    def hold(self, tell: Callable[[str], None], is_cancelled: Callable[[], bool]) -> Iterator[None]:
        """Hold the lock. If it must be waited for, call `tell` once with a notice.

        A run that is cancelled while it waits goes on without the lock. Raises UsageError if the wait would
        never end, as when a step runs its own notebook.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as waiting:
            is_waiting = False
            while True:
                with holding_if_free(self._folder / LOCK_FILE) as is_ours:
                    if is_ours:
                        with suppress(PermissionError):  # A colleague's record
                            self._complete_killed()
                            (self._folder / nested_runs.REFUSALS_FILE).unlink(missing_ok=True)
                    if is_ours or is_cancelled():
                        waiting.close()
                        yield
                        return
                if not is_waiting:
                    waiting.enter_context(self._waiting())
                    is_waiting = True
                    tell(QUEUED_NOTICE)
                time.sleep(_SECONDS_BETWEEN_TRIES)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """The context of a wait. Of the runs that wait for each other in a circle, the last sees it here."""
        wanted, above = os.path.realpath(self._folder), nested_runs.locks_above()
        with nested_runs.waiting_for(wanted, above):
            if nested_runs.waits_for_itself(wanted, above):
                chain = " -> ".join(map(os.path.basename, (*above, wanted)))
                message = (
                    f"A step runs {self._notebook.name}, whose run is waiting for that step ({chain}). "
                    "Runs of one notebook take turns, so neither could end. "
                    "Tag the cell that starts the run 'skip', or move it to another notebook."
                )
                nested_runs.report_refusal(message, above)
                raise UsageError(message)
            yield

    def _complete_killed(self) -> None:
        for marker in self._folder.glob("*.*"):
            complete = self._complete_run if marker.suffix == ".run" else self._complete_sweep
            try:
                is_over = complete(marker.stem)
            except UsageError:  # Its record is damaged, or was never written.
                is_over = True
            if is_over:
                _LOG.debug("%s ended without recording its end", marker.name)
                marker.unlink(missing_ok=True)

    def _complete_run(self, name: str) -> bool:
        """Save the final record of a run, unless it is still going on. Returns whether it is over."""
        if is_held(self._store.run_folder(name) / LOCK_FILE):
            return False
        self._store.save_run(self._store.run(name))  # Reading a killed run's record completes it.
        return True

    def _complete_sweep(self, name: str) -> bool:
        """Save the final record of a sweep, unless it is still going on. Returns whether it is over."""
        from kale_ext.store.sweeps import Sweeps

        sweeps = Sweeps(self._notebook, self._store.key)
        if sweeps.is_live(name):
            return False
        sweeps.save(sweeps.read(name))
        return True
