"""Notices when a step uses a file that an earlier step wrote in another pod.

The step would find no file there, or the image's old copy, and might carry on with that.
"""

import os
from pathlib import Path

from kale_ext.model.handover import Manifest
from kale_ext.model.run import Failure
from kale_ext.worker.pod.history import History, Result

_ABSENT = "absent"


class Disk:
    """Make one just before a part runs."""

    def __init__(self, folder: Path, history: History) -> None:
        self._folder = folder
        self._writers = {path: result for result in history.in_order() for path in result.files}
        self._before = {path: self._state(path) for path in self._writers}

    def _state(self, path: str) -> str:
        try:
            found = (self._folder / path).stat()
        except (OSError, ValueError):
            return _ABSENT
        return f"{found.st_size} bytes at {int(found.st_mtime)}"

    def fault(self, result: Result) -> Failure | None:
        manifest = result.manifest
        for path, writer in self._writers.items():
            if self._before[path] != writer.files[path] and self._depends_on(manifest, path):
                message = (
                    f"The file {path} is not here as {writer.title} left it: each task has its own disk. "
                    f"Pass the data in a variable, or give that step and {result.title} "
                    "the same 'group:NAME' tag."
                )
                place = (manifest.failure.cell, manifest.failure.line) if manifest.failure else (None, None)
                return Failure("handover", message, *place)
        return None

    def _depends_on(self, manifest: Manifest, path: str) -> bool:
        if (
            path in manifest.files_appended
            or f"{os.path.dirname(path) or '.'}{os.sep}" in manifest.files_read
        ):
            return True
        made_it_anew = path in manifest.files_written and self._before[path] == _ABSENT
        return path in manifest.files_read and not made_it_anew

    def changes(self, manifest: Manifest) -> dict[str, str]:
        """Files that native code changed count too, if they are known from an earlier part."""
        now = {path: self._state(path) for path in (*self._before, *manifest.files_written)}
        # A file that came and went within one part is nobody else's concern.
        return {path: state for path, state in now.items() if state != self._before.get(path, _ABSENT)}
