"""The run lock: one run or sweep of a notebook at a time, as their steps write and read the same files.

Whoever gets the lock also completes the records of the runs and sweeps that were killed earlier.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.store.project import LOCK_FILE, ProjectStore
from kale_ext.util.file_lock import holding_if_free, is_held

_LOG = logging.getLogger(__name__)

QUEUED_NOTICE = "Queued behind another run or sweep of this notebook, as the two might write the same files."
_SECONDS_BETWEEN_TRIES = 0.1


class RunLock:
    """A notebook's run lock, and the markers of its runs and sweeps that have not recorded their end."""

    def __init__(self, notebook: Path) -> None:
        self._notebook = notebook
        self._store = ProjectStore(notebook)
        self._folder = self._store.folder / "underway" / notebook.name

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

        A run that is cancelled while it waits goes on without the lock.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        for tries in count():
            with holding_if_free(self._folder / LOCK_FILE) as is_ours:
                if is_ours:
                    with suppress(PermissionError):  # A colleague's record
                        self._complete_killed()
                if is_ours or is_cancelled():
                    yield
                    return
            if not tries:
                tell(QUEUED_NOTICE)
            time.sleep(_SECONDS_BETWEEN_TRIES)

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

        sweeps = Sweeps(self._notebook)
        if sweeps.is_live(name):
            return False
        sweeps.save(sweeps.read(name))
        return True
