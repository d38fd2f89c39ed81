"""Notices when a step uses a file that an earlier step wrote in another pod.

The step would find no file there, or the image's old copy, and might carry on with that.
"""

import os
import re
from base64 import b64decode
from pathlib import Path

from kale_ext.model.handover import Manifest
from kale_ext.model.run import Failure
from kale_ext.model.task import Task
from kale_ext.worker.pod.history import History, Result

_ABSENT = "absent"
# Asking about a file raises no audit event, so the manifest does not tell of it.
_ASKS = re.compile(r"\b(l?exists|is_?file|is_?dir|getsize|getmtime|l?stat|access)\(")
_MOST_BYTES_SEARCHED = 4096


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

    def fault(self, result: Result, task: Task) -> Failure | None:
        manifest = result.manifest
        lost = {path: last for path, last in self._writers.items() if self._before[path] != last.files[path]}
        asked_about = _texts_if_it_asks(task, manifest) if lost else ""
        for path, writer in lost.items():
            if self._depends_on(manifest, path) or os.path.basename(path) in asked_about:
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


def _texts_if_it_asks(task: Task, manifest: Manifest) -> str:
    """Where a file's name may stand, if the part asks about files: its code and its small values."""
    recipes = (recipe for recipe in task.recipes if recipe.id in manifest.read_segments)
    texts = [piece.source for piece in (*task.part.pieces, *(recipe.piece for recipe in recipes))]
    if not any(map(_ASKS.search, texts)):
        return ""
    for key in manifest.read_segments.keys() & task.view.segments.keys():
        segment = task.view.segments[key]
        if segment.blobs and segment.size <= _MOST_BYTES_SEARCHED:
            texts.append(_bytes_of(segment.blobs[0], task).decode(errors="replace"))
    return "\n".join([*texts, *task.parameters.values()])


def _bytes_of(digest: str, task: Task) -> bytes:
    """Without `store.blobs`, whose hash library this process may lack."""
    if digest.startswith("="):
        return b64decode(digest[1:])
    paths = (Path(folder, digest) for folder in task.blobs)
    return next((path.read_bytes() for path in paths if path.exists()), b"")
