"""A notebook's runs and sweeps take turns, as their steps write and read back the same files.

Whoever has the turn also completes the records of those that were killed before it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from kale_ext.model.errors import UsageError
from kale_ext.store.project import LOCK_FILE, ProjectStore
from kale_ext.util.file_lock import holding_if_free, is_held

WAITING = "Queued behind another run or sweep of this notebook, as the two might write the same files."
_SECONDS_BETWEEN_TRIES = 0.1


class RunLock:
    def __init__(self, notebook: Path) -> None:
        self._notebook, self._home = notebook, ProjectStore(notebook)
        self._folder = self._home.folder / "underway" / notebook.name

    @contextmanager
    def listed(self, kind: str, name: str, is_recorded: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """A kill leaves the mark, which spares the next run from reading every record."""
        self._folder.mkdir(parents=True, exist_ok=True)
        (mark := self._folder / f"{name}.{kind}").touch()
        yield
        if is_recorded():
            mark.unlink(missing_ok=True)

    @contextmanager
    def turn(self, tell: Callable[[str], None], is_cancelled: Callable[[], bool]) -> Iterator[None]:
        """One that is cancelled meanwhile goes on without it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for tries in count():
            with holding_if_free(self._folder / LOCK_FILE) as is_ours:
                if is_ours:
                    with suppress(PermissionError):  # A colleague's record
                        self._close_killed()
                if is_ours or is_cancelled():
                    yield
                    return
            if not tries:
                tell(WAITING)
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _close_killed(self) -> None:
        for mark in self._folder.glob("*.*"):
            close = self._close_run if mark.suffix == ".run" else self._close_sweep
            try:
                is_over = close(mark.stem)
            except UsageError:  # Its record is damaged, or was never written.
                is_over = True
            if is_over:
                mark.unlink(missing_ok=True)

    def _close_run(self, name: str) -> bool:
        """Reading the record of a killed one completes it."""
        if is_over := not is_held(self._home.run_folder(name) / LOCK_FILE):
            self._home.save_run(self._home.run(name))
        return is_over

    def _close_sweep(self, name: str) -> bool:
        from kale_ext.store.sweeps import Sweeps

        sweeps = Sweeps(self._notebook)
        if is_over := not sweeps.is_live(name):
            sweeps.save(sweeps.read(name))
        return is_over
