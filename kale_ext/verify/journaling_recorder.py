"""A recorder that has a journal keep each file before it is changed."""

import os
from pathlib import Path
from typing import cast

from kale_ext.util.file_state import Aspect
from kale_ext.verify.journal import Journal, with_real_parent
from kale_ext.worker.tracing.gate import Gate
from kale_ext.worker.tracing.noise import Noise
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.status import SharedStatus

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class JournalingRecorder(Recorder):
    """Records the reference kernel as a part is recorded, so that the same paths count. It ignores reads."""

    def __init__(self, notebook_folder: str, status: SharedStatus, journal: Journal) -> None:
        super().__init__(notebook_folder, Noise(notebook_folder), status, cast(Gate, None))  # Never held
        self._journal = journal

    def read(self, given: str, aspect: Aspect, by: int) -> None:
        pass

    def look(self, given: str, aspect: Aspect, follow: bool, by: int) -> None:
        pass

    def open(self, given: str, flags: int, by: int) -> None:
        if flags & _WRITES:
            super().open(given, flags, by)
            self._before_write(given)

    def edit(self, given: str, aspect: Aspect, follow: bool, by: int) -> None:
        (self._before_write if follow else self._before_replace)(given)

    def create(self, given: str, aspect: Aspect, by: int) -> None:
        super().create(given, aspect, by)
        if not os.path.lexists(given):
            self._before_replace(given)

    def remove(self, given: str, by: int) -> None:
        self._before_replace(given)

    def rename(self, given: str, given_target: str, by: int) -> None:
        self._journal.before_move(Path(given), Path(given_target), self._counts)

    def _counts(self, path: Path) -> bool:
        return self.counts(str(path))

    def _before_write(self, given: str) -> None:
        # Where such a name as /dev/stdout leads depends on the process that asks.
        if not self.counts(os.path.normpath(given)) and given.startswith(("/dev/", "/proc/")):
            return
        path = Path(os.path.realpath(given))
        if not self._counts(path):
            self._journal.protect_links_to(path)
        elif path.is_file() or path.is_dir() or not path.exists():  # A device or a pipe keeps nothing.
            self._journal.before_write(path)

    def _before_replace(self, given: str) -> None:
        if self._counts(path := with_real_parent(Path(given))):
            self._journal.before_replace(path)
