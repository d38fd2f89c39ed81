"""Keeps the files that the helper processes of a pool have read as inputs of the later code that uses them.

A helper outlives the part that started it. A module that it imported then, or a file that it keeps in
memory, decides later results without being opened again.
"""

import os

from kale_ext.worker.tracing.descriptors import bytes_read_by
from kale_ext.worker.tracing.process_roles import fields_of
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.status import Activity


class HelperReads:
    """A helper counts as used when it has read more bytes, as it gets its work through a pipe."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._files: dict[int, set[str]] = {}
        self._bytes_read: dict[int, object] = {}

    def note(self, thread: int, path: str) -> None:
        """Note a file that a helper reads."""
        if self._recorder.counts_reading(path):
            process = thread if thread in self._files else int(fields_of(thread).get("Tgid", thread))
            self._files.setdefault(process, set()).add(path)

    def settle(self) -> None:
        """Tell the recorder of the files of the helpers that have been used since the last call."""
        for process, paths in list(self._files.items()):
            before, self._bytes_read[process] = self._bytes_read.get(process), bytes_read_by(process)
            if before is not None and before != self._bytes_read[process] and self._recorder.is_recording:
                for path in paths:
                    self._recorder.read(path, "content", Activity.RUNNING)
            if not os.path.exists(f"/proc/{process}"):
                del self._files[process], self._bytes_read[process]
