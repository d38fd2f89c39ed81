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
    """All that was made or asked of it is that it is a folder."""
    return state.startswith("kind folder")


def changed_since(folder: Path, moment: float) -> set[str]:
    """A folder, which ends in a separator, is named only if something left it and nothing in it changed."""
    ours = set()
    for stream in (1, 2):  # They may be sent to a log here.
        with suppress(OSError):
            ours.add((os.fstat(stream).st_dev, os.fstat(stream).st_ino))
    changed = {path: stat for path, stat in islice(_walk(folder), _MAX_ENTRIES) if stat.st_ctime >= moment}
    explained = {os.path.dirname(path) or "." for path in changed if path != "."}
    return {
        f"{path}{os.sep}" if (folder / path).is_dir() else path
        for path, stat in changed.items()
        if path not in explained and not _is_passed_over(path) and (stat.st_dev, stat.st_ino) not in ours
    }


def _is_passed_over(path: str) -> bool:
    name = os.path.basename(path)
    return path != "." and (name.startswith(".") or name.endswith(".ipynb") or name == "__pycache__")


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Nearest first, as it may be cut short."""
    waiting = deque(["."])
    with suppress(OSError):
        yield ".", folder.stat()
    while waiting:
        with suppress(OSError), os.scandir(folder / (inner := waiting.popleft())) as entries:
            for entry in entries:
                with suppress(OSError):
                    yield (path := os.path.normpath(f"{inner}/{entry.name}")), entry.stat()
                    if entry.is_dir(follow_symlinks=False) and not _is_passed_over(path):
                        waiting.append(path)


class UntrackedWrites:
    """The files that shared parts left unseen. On disk, since a sweep may go on in another process."""

    def __init__(self, folder: Path, record: Path) -> None:
        self._folder, self._record = folder, record
        self._stamps: dict[str, dict[str, str]] = {}
        self._noted: dict[str, float] = {}
        self._traced: dict[str, float] = {}
        """When a part that is known to have written the file last ended."""
        with suppress(OSError, ValueError):
            self._stamps = json.loads(record.read_bytes())

    def witness(self, manifest: Manifest) -> None:
        """What a part wrote while a shared one ran is not that one's."""
        self._traced |= dict.fromkeys(manifest.files_written, time.time())
        for key in (key for key, noted in self._noted.items() if manifest.started < noted):
            if [self._stamps[key].pop(path) for path in self._stamps[key].keys() & manifest.files_written]:
                write_record(self._record, self._stamps)

    def note(self, run: str, manifest: Manifest) -> None:
        changed = changed_since(self._folder, manifest.started)
        paths = (path for path in changed if self._traced.get(path, 0) < manifest.started)
        if stamps := {path: self._stamp(path) for path in paths if not path.endswith(os.sep)}:
            key = f"{run} {manifest.part}"
            self._stamps[key], self._noted[key] = stamps, time.time()
            write_record(self._record, self._stamps)

    def disturbed(self, run: str, manifest: Manifest) -> str | None:
        stamps = self._stamps.get(f"{run} {manifest.part}", {})
        return next((path for path, stamp in stamps.items() if self._stamp(path) != stamp), None)

    def _stamp(self, path: str) -> str:
        try:
            stat = (self._folder / path).stat()
        except OSError:
            return ""
        return f"{stat.st_size} {stat.st_mtime_ns}"
