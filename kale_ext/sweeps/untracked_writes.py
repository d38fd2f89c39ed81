"""What a part did to files. A program leaves no trace of that, so it is looked for in the folder."""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from kale_ext.model.manifest import Manifest
from kale_ext.util.atomic_write import write_record

_MAX_ENTRIES = 20_000


def is_opaque(manifest: Manifest) -> bool:
    """Whether the part did something that its traces do not show, such as running a program."""
    return manifest.traces is None or bool(manifest.traces.uncacheable_reason)


def written_by(manifest: Manifest) -> set[str]:
    left = manifest.traces.output_files if manifest.traces else {}
    return {*manifest.files_written, *(path for path, state in left.items() if not _is_kind(state))}


def read_by(manifest: Manifest) -> set[str]:
    found = manifest.traces.input_files if manifest.traces else {}
    seen = {
        path for path, state in found.items() if path not in manifest.files_appended and not _is_kind(state)
    }
    return {*manifest.files_read, *seen}


def _is_kind(state: str) -> bool:
    """Whether a recorded state says only that the path is a folder."""
    return state.startswith("kind folder")


def changed_since(folder: Path, moment: float) -> set[str]:
    """The paths below a folder that have changed since that moment.

    A folder, which ends in a separator, is named only if something left it and nothing in it changed.
    """
    ours = set()
    for stream in (1, 2):  # They may be sent to a log here.
        with suppress(OSError):
            ours.add((os.fstat(stream).st_dev, os.fstat(stream).st_ino))
    changed = {path: stat for path, stat in islice(_walk(folder), _MAX_ENTRIES) if stat.st_ctime >= moment}
    explained = {os.path.dirname(path) or "." for path in changed if path != "."}
    return {
        f"{path}{os.sep}" if (folder / path).is_dir() else path
        for path, stat in changed.items()
        if path not in explained and not _is_ignored(path) and (stat.st_dev, stat.st_ino) not in ours
    }


def _is_ignored(path: str) -> bool:
    name = os.path.basename(path)
    return path != "." and (name.startswith(".") or name.endswith(".ipynb") or name == "__pycache__")


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Every path below a folder, breadth first, as the walk may be cut short."""
    waiting = deque(["."])
    with suppress(OSError):
        yield ".", folder.stat()
    while waiting:
        inner = waiting.popleft()
        with suppress(OSError), os.scandir(folder / inner) as entries:
            for entry in entries:
                with suppress(OSError):
                    path = os.path.normpath(f"{inner}/{entry.name}")
                    yield path, entry.stat()
                    if entry.is_dir(follow_symlinks=False) and not _is_ignored(path):
                        waiting.append(path)


class UntrackedWrites:
    """The files that a sweep's common parts wrote without a trace, such as by a program.

    The list is kept on disk, since a sweep may be resumed in another process.
    """

    def __init__(self, folder: Path, file: Path) -> None:
        self._folder, self._file = folder, file
        self._stamps: dict[str, dict[str, str]] = {}
        self._noted: dict[str, float] = {}
        self._traced: dict[str, float] = {}
        """When a part that is known to have written the file last ended."""
        with suppress(OSError, ValueError):
            self._stamps = json.loads(file.read_bytes())

    def exclude_tracked(self, manifest: Manifest) -> None:
        """Drop the files that this part is known to have written from those of parts that ran beside it."""
        self._traced |= dict.fromkeys(manifest.files_written, time.time())
        for key in (key for key, noted in self._noted.items() if manifest.started < noted):
            tracked = self._stamps[key].keys() & manifest.files_written
            for path in tracked:
                del self._stamps[key][path]
            if tracked:
                write_record(self._file, self._stamps)

    def record(self, run: str, manifest: Manifest) -> None:
        """Note the files that changed while the part ran, and that no other part is known to have written."""
        changed = changed_since(self._folder, manifest.started)
        paths = (path for path in changed if self._traced.get(path, 0) < manifest.started)
        if stamps := {path: self._stamp(path) for path in paths if not path.endswith(os.sep)}:
            key = f"{run} {manifest.part}"
            self._stamps[key], self._noted[key] = stamps, time.time()
            write_record(self._file, self._stamps)

    def changed_file(self, run: str, manifest: Manifest) -> str | None:
        """A file that was noted for the part, and that has changed since."""
        stamps = self._stamps.get(f"{run} {manifest.part}", {})
        return next((path for path, stamp in stamps.items() if self._stamp(path) != stamp), None)

    def _stamp(self, path: str) -> str:
        try:
            stat = (self._folder / path).stat()
        except OSError:
            return ""
        return f"{stat.st_size} {stat.st_mtime_ns}"
