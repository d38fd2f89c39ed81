"""A scratch copy of the notebook's folder, on a worker that does not see it.

What has not been sent is there as a *placeholder*: a link that leads nowhere. It shows in listings, and
opening it fails. A part's traces tell which placeholders it met, whatever it made of the error, and which
files go back. Only where the traces are incomplete is the whole folder looked through.
"""

import os
import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.file_sync.listing import (
    FOLDER,
    WITHHELD,
    Changes,
    FileEntry,
    Files,
    differences,
    entry_at,
    in_working_order,
    listing,
    put_in_place,
    with_parents,
)
from kale_ext.model.run import Failure
from kale_ext.model.traces import Traces, is_in_packages
from kale_ext.store.remote import RemoteStore, map_in_threads
from kale_ext.util.file_state import state_of

_SCRATCH_PATH = re.compile(rb"""/kale-ext-scratch-\w+/tree/(?![^\n"':,\0]{0,400}\.py\b)""")
"""An absolute path into any scratch folder. That of a module, as in a logged warning, does no harm."""


class ScratchFolder:
    """The folder in which a worker's steps work. One thread makes all changes to it, in order."""

    def __init__(
        self, config: RunConfig, root: Path, store: RemoteStore, emit: Callable[[Files], None]
    ) -> None:
        self._config, self._store, self._emit = config, store, emit
        # Under the whole path, so that "../data" is still ours, and says what was meant.
        self._tree = root / "tree"
        self.folder = self._tree / config.folder.lstrip("/")
        (self.folder / ".kale").mkdir(parents=True)
        self._nowhere = root / "not-sent-to-this-worker"
        self._nowhere.symlink_to(self._nowhere)
        self._placeholder_state = state_of(str(self._nowhere), "link")
        self._synced: dict[str, FileEntry] = {}
        """What the driver knows to be here."""
        self._stored: dict[str, FileEntry] = {}
        """The same paths, each with what it takes to make it again."""
        self._clashes: set[str] = set()
        self._serial = ThreadPoolExecutor(1)

    def update(self, changes: Changes) -> Future[None]:
        """Apply the driver's changes, before a task."""
        return self._serial.submit(self._update, changes)

    def missed_by(self, traces: Traces) -> list[str]:
        """The withheld paths that a part has needed so far."""
        return self._serial.submit(self._missed_by, traces).result()

    def send_changes(self, traces: Traces | None) -> Failure | None:
        """Send the driver what a part has changed. Without traces, that may be anything.

        Returns a failure if a file holds a path into a scratch folder, which will lead nowhere after the run.
        """
        sent = self._serial.submit(self._send_changes, traces).result()
        if not (path := next(filter(self._holds_scratch_path, sent), None)):
            return None
        message = (
            f"The file {path}, which the step wrote, holds an absolute path into a Dask worker's scratch "
            "folder, and that folder is removed after the run. Remove what the step wrote. Then write "
            "relative paths, or let the workers see the notebook's folder, or give MLflow a tracking server."
        )
        return Failure("handover", message, code="file-unavailable", details={"file": path})

    def _holds_scratch_path(self, path: str) -> bool:
        with suppress(OSError), (self.folder / path).open("rb") as file:
            while chunk := file.read(1 << 20) + file.readline(1 << 20):
                if _SCRATCH_PATH.search(chunk):
                    return True
        return False

    def undo(self, traces: Traces) -> bool:
        """Take back all that a part did, so that it can start anew. False if it acted outside this folder."""
        acted_outside = traces.connections or traces.unwatched or any(map(os.path.isabs, traces.output_files))
        if acted_outside or traces.has_signalled:
            return False
        self._serial.submit(lambda: self._restore(self._changes(traces))).result()
        return True

    def _update(self, changes: Changes) -> None:
        for path in in_working_order(changes):
            entry, here = changes[path], entry_at(self.folder / path)
            if here in (self._synced.get(path), entry):
                self._put(path, entry)
            else:
                self._clashes.add(path)

    def _put(self, path: str, entry: FileEntry | None) -> None:
        if entry == WITHHELD:
            put_in_place(self.folder / path, FileEntry("link", target=str(self._nowhere)), self._store)
            os.utime(self.folder / path, (0, 1), follow_symlinks=False)
        else:
            put_in_place(self.folder / path, entry, self._store)
        self._mark_synced(path, entry_at(self.folder / path), entry)

    def _mark_synced(self, path: str, here: FileEntry | None, stored: FileEntry | None) -> None:
        for entries, entry in ((self._synced, here), (self._stored, stored)):
            entries.pop(path, None)
            if entry:
                entries[path] = entry

    def _restore(self, changes: Changes) -> None:
        for path in sorted(changes, reverse=True):
            put_in_place(self.folder / path, None, self._store)
        for path in sorted(changes.keys() & self._stored.keys()):
            self._put(path, self._stored[path])

    def _missed_by(self, traces: Traces) -> list[str]:
        withheld = {path for path, entry in self._stored.items() if entry == WITHHELD}
        missed = set()
        for path, state in traces.input_files.items():
            if os.path.isabs(path):
                continue
            if self._placeholder_state in state:  # It may have been sent since, for another step.
                missed.add(path)
            missed |= withheld.intersection(with_parents(path))
            if "tree " in state:
                missed.update(each for each in withheld if _is_in_tree(each, path))
        untraced = withheld if traces.unwatched else filter(is_in_packages, withheld)
        missed.update(filter(self._was_touched, untraced))
        return sorted(missed)

    def _was_touched(self, placeholder: str) -> bool:
        """Whether a placeholder was moved, removed or, as its access time shows, followed."""
        here = entry_at(self.folder / placeholder)
        is_there = here == self._synced[placeholder]
        return not here or (is_there and bool(os.lstat(self.folder / placeholder).st_atime))

    def _changes(self, traces: Traces | None) -> Changes:
        """How the paths that a part wrote, with all above and below them, differ from what was synced."""
        if traces is None or traces.unwatched:
            return differences(self._synced, self._listing(""))
        written = {path for path in traces.output_files if not os.path.isabs(path)} - {os.curdir}
        named = {each for path in written for each in with_parents(path)}
        now = {path: entry for path in named if (entry := entry_at(self.folder / path))}
        before = {path: self._synced[path] for path in named & self._synced.keys()}
        # A folder that is renamed takes along files that the traces do not name.
        for folder in written:
            if before.get(folder) == FOLDER:
                before |= {path: each for path, each in self._synced.items() if path.startswith(f"{folder}/")}
            if now.get(folder) == FOLDER:
                now |= self._listing(f"{folder}/")
        # A folder that is made anew may stand for a link on the driver, which must then know of it.
        return differences(before, now) | {path: FOLDER for path in written if now.get(path) == FOLDER}

    def _listing(self, prefix: str) -> dict[str, FileEntry]:
        below = listing(self.folder / prefix)
        return {f"{prefix}{path}": entry for path, entry in below.items()}

    def _send_changes(self, traces: Traces | None) -> list[str]:
        """Returns the files that were sent."""
        changes = self._changes(traces)
        moved = [path for path, entry in changes.items() if self._is_placeholder(path, entry)]
        if moved:  # The real file is not at its new place, so it must not go from its old one.
            gone = [path for path in changes if not changes[path] and self._stored.get(path) == WITHHELD]
            for path in (*moved, *gone):
                del changes[path]
            for path in moved:
                (self.folder / path).unlink()
        stored = map_in_threads(lambda path: self._upload(path, changes[path]), changes)
        uploaded = dict(zip(changes, stored, strict=True))
        for path, entry in uploaded.items():
            self._mark_synced(path, entry and changes[path], entry)
        if uploaded:
            self._emit(Files(uploaded, sorted(self._clashes)))
            self._clashes.clear()
        return sorted(path for path, entry in uploaded.items() if entry and entry.kind == "file")

    def _is_placeholder(self, path: str, entry: FileEntry | None) -> bool:
        return bool(entry and entry.kind == "link" and os.readlink(self.folder / path) == str(self._nowhere))

    def _upload(self, path: str, entry: FileEntry | None) -> FileEntry | None:
        if entry and entry.kind == "link":
            return replace(entry, target=os.readlink(self.folder / path).removeprefix(str(self._tree)))
        if not entry or entry.kind != "file":
            return entry
        key = self._config.key(os.urandom(12).hex())
        try:
            self._store.upload(key, self.folder / path)
        except Exception:
            if (self.folder / path).exists():
                raise
            return None  # The temporary file of a step beside this one
        return replace(entry, key=key)


def _is_in_tree(path: str, tree: str) -> bool:
    """Whether a path is part of a folder, or of what a glob matches."""
    return tree == os.curdir or any(each == tree or fnmatchcase(each, tree) for each in with_parents(path))
