"""Finds what a part did to files, and whether it found them as Run All would have them.

A step that finds no file, or an old copy, might carry on with that.
"""

import os
import re
import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase

from kale_ext.model.manifest import Manifest
from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.task import Task
from kale_ext.worker.pod.import_filter import blob_of
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.pod.workdir import Workdir

ABSENT = "absent"
_FOLDER = "a folder"
# Not every way of asking about a file is seen, so the manifest may not tell of it.
_ASKS = re.compile(r"\b(l?exists|is_?file|is_?dir|getsize|getmtime|l?stat|access)\(")
_MAX_BYTES_SEARCHED = 4096


class FileChecker:
    """Compares the files before and after one part. Make it just before the part runs."""

    def __init__(
        self, folder: Workdir, upstream: UpstreamResults, position: int, left_behind: Sequence[str]
    ) -> None:
        self._folder, self._upstream = folder, upstream
        self._writers: dict[str, list[UpstreamResult]] = {}
        for result in upstream.in_order():
            if result.manifest.position >= position:
                break
            for path in result.files:
                self._writers.setdefault(path, []).append(result)
        self._before = {path: self._state(path) for path in (*self._writers, *left_behind)}
        self._missing = [p for p in left_behind if self._is_missing(p) and p not in self._writers]
        self._snapshot = folder.snapshot()

    def _is_missing(self, name: str) -> bool:
        """Whether a file that was left behind is not in this pod.

        A pattern's files are taken to be there if the image or a volume supplies their folder.
        """
        if "*" not in name:
            return self._before[name] == ABSENT
        folder = (self._folder.path / name).parent.resolve()
        return not folder.is_dir() or folder.is_relative_to(self._folder.base or folder.anchor)

    def _state(self, name: str) -> str:
        path = self._folder.path / name
        try:
            found = path.stat()
        except (OSError, ValueError):
            return "a broken link" if os.path.islink(path) else ABSENT
        if stat.S_ISDIR(found.st_mode):
            return _FOLDER
        return f"{found.st_size} bytes at {int(found.st_mtime)}"

    def failure_of(self, result: UpstreamResult, task: Task) -> Failure | None:
        """A failure if the part, which has now run, used a file that was not as Run All would have it."""
        manifest = result.manifest
        stale = self._stale_files(result)
        asked_about = _texts_if_it_asks(task, manifest) if stale else ""
        for path, (code, message) in stale.items():
            failed_on = os.path.basename(path) in (manifest.failure.message if manifest.failure else "")
            if self._depends_on(manifest, path) or os.path.basename(path) in asked_about or failed_on:
                place = (manifest.failure.cell, manifest.failure.line) if manifest.failure else (None, None)
                return Failure("handover", message, *place, code=code, details={"file": path})
        return None

    def _stale_files(self, result: UpstreamResult) -> dict[str, tuple[FailureCode, str]]:
        """The files that are not as Run All would have them, each with the code and message for its use."""
        manifest = result.manifest
        sought = (
            p for p in manifest.files_read if p not in self._snapshot and p not in manifest.files_written
        )
        matching = [p for p in sought if any(fnmatchcase(p, pattern) for pattern in self._missing)]
        stale: dict[str, tuple[FailureCode, str]] = {}
        for path in (*self._missing, *(path for path in matching if self._state(path) == ABSENT)):
            stale[path] = (
                "file-unavailable",
                f"{path} was there when the notebook was compiled, but is not in this pod. Put it on a "
                "volume or in the image, or list it in the 'files' setting.",
            )
        for path, (*earlier, last) in self._writers.items():
            if self._before[path] != last.files[path]:
                stale[path] = (
                    "file-differs",
                    f"The file {path} is not as {last.title} left it. If it is on a volume, another run may "
                    f"have changed it: tag that step 'cache:disabled'. Or give it and {result.title} the "
                    "same 'group:NAME' tag.",
                )
            elif pair := self._lost_append(path, [*earlier, last]):
                stale[path] = (
                    "file-conflict",
                    f"The file {path} lacks what {pair[0].title} wrote, as {pair[1].title} added to it in "
                    f"another pod. Tag that step 'prev:{pair[0].step}'.",
                )
        return stale

    def _lost_append(
        self, path: str, writers: list[UpstreamResult]
    ) -> tuple[UpstreamResult, UpstreamResult] | None:
        """An earlier and a later writer of the file, if the later appended without the earlier's lines."""
        if self._folder.base and not self._folder.is_on_volume(self._folder.path / path):
            while len(writers) > 1 and path in writers[-1].edited:
                later = writers.pop()
                if not self._upstream.waited_for(later, writers[-1]):
                    return writers[-1], later
        return None

    def _depends_on(self, manifest: Manifest, path: str) -> bool:
        """Whether the part read the file, something inside it, or the listing of its folder."""
        listed = f"{os.path.dirname(path) or '.'}{os.sep}"
        if listed in manifest.files_read or any(p.startswith(path + os.sep) for p in manifest.files_read):
            return True
        above = (p for p in manifest.files_read if path.startswith(p.rstrip(os.sep) + os.sep))
        if path in self._missing and any(self._state(p) == ABSENT for p in above):
            return True
        made_it_anew = path in manifest.files_written and self._before.get(path) == ABSENT
        return path in manifest.files_read and not (made_it_anew and path in self._writers)

    def note_changes(self, result: UpstreamResult) -> None:
        """Record in the result, and in its manifest, the files that the part changed."""
        manifest = result.manifest
        before, after = self._snapshot, self._folder.snapshot()
        seen = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        written = {*manifest.files_written, *self._inside(manifest.files_written)}
        states = {path: self._state(path) for path in (*self._writers, *written, *seen)}
        # A file that came and went within one part is nobody else's concern.
        result.files = {
            path: state
            for path, state in states.items()
            if path in seen
            or state != self._before.get(path, ABSENT)
            or (path in written and state != ABSENT)
        }
        unseen = {path for path in seen - written if before.get(path) or after.get(path)}
        # Of a file that a program or native code wrote, nothing says that it was not appended to.
        result.edited = tuple(sorted(result.files.keys() & {*manifest.files_appended, *unseen}))
        manifest.files_written = sorted(
            {*manifest.files_written, *(p for p in unseen if not os.path.isabs(p))}
        )

    def _inside(self, written: list[str]) -> list[str]:
        """The paths inside the written folders that lie outside the working folder.

        Such a folder may have been renamed, or filled by native code, and is not in the snapshot.
        """
        base = self._folder.base
        folders = (self._folder.path / name for name in written)
        outside = (path for path in folders if base and not path.resolve().is_relative_to(base))
        filled = (path for path in outside if path.is_dir() and not self._folder.is_on_volume(path))
        return [self._folder.name_of(str(path)) for folder in filled for path in folder.rglob("*")]


def _texts_if_it_asks(task: Task, manifest: Manifest) -> str:
    """The part's code and small values, where a file's name may stand; empty unless it asks about files."""
    replayables = (replayable for replayable in task.replayables if replayable.id in manifest.read_segments)
    texts = [
        span.source for span in (*task.part.code_spans, *(replayable.span for replayable in replayables))
    ]
    if not any(map(_ASKS.search, texts)):
        return ""
    for key in manifest.read_segments.keys() & task.state.segments.keys():
        segment = task.state.segments[key]
        if segment.blobs and segment.size <= _MAX_BYTES_SEARCHED:
            texts.append(blob_of(segment.blobs[0], task)[:].decode(errors="replace"))
    return "\n".join([*texts, *task.parameters.values()])
