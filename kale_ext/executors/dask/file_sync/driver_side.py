"""The driver's side of scratch folders: which files go to a worker, and those that come back."""

import json
import os
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from kale_ext.executors.dask.config import RunConfig
from kale_ext.executors.dask.file_sync.links import Aliases, entry_to_send, is_sent_as_copy
from kale_ext.executors.dask.file_sync.listing import (
    FOLDER,
    WITHHELD,
    Changes,
    FileEntry,
    differences,
    in_working_order,
    listing,
    put_in_place,
)
from kale_ext.executors.dask.file_sync.selection import FileSelection
from kale_ext.model.errors import UsageError
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.store.project import ProjectStore
from kale_ext.store.remote import RemoteStore, map_in_threads
from kale_ext.util.atomic_write import write_record
from kale_ext.util.file_state import state_of

_MAX_LISTED = 5000
"""The number of entries beyond which a folder is listed only if a step needs it.

A notebook may lie in a user's home folder.
"""
_UNKNOWN = FileEntry("file", size=-1)
"""Equals no entry, so the path is sent or removed with the next task."""


class FileSync:
    """Keeps workers' scratch folders in step with the notebook's folder.

    Only what steps need leaves this machine, since the store may be shared with other people.
    """

    def __init__(self, notebook: Path, config: RunConfig, store: RemoteStore) -> None:
        self._folder, self._config, self._store = notebook.parent, config, store
        self._entry_of = partial(entry_to_send, self._folder)
        project_store = ProjectStore(notebook)
        self._learned_file = project_store.folder / "dask" / f"{project_store.key}.json"
        self._learned: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            self._learned = set(json.loads(self._learned_file.read_bytes()))
        self._written: set[str] = set()
        self._known: dict[str, dict[str, FileEntry]] = defaultdict(dict)
        self._keys: dict[tuple[str, FileEntry], str] = {}
        self.lock = threading.RLock()
        """Held until changes are on their way, so that a worker gets them in order."""

    def learn(self, paths: list[str]) -> None:
        """Remember, also for later runs, that steps need these paths."""
        with self.lock:
            self._learned.update(paths)
            write_record(self._learned_file, sorted(self._learned))

    def changes_for(self, worker: str, task: Task) -> tuple[dict[str, FileEntry], Changes]:
        """What the worker's folder is to hold, and how to get there."""
        known = self._known[worker]
        selection = FileSelection(task, self._learned)

        def opens(path: str, count: int) -> bool:
            if known.get(path) == FOLDER or path in self._written or selection.leads_into(path):
                return True
            name = os.path.basename(path)
            is_tooling = name.startswith(".") or name == "node_modules"
            return (
                count < _MAX_LISTED and not is_tooling and not (self._folder / path / "pyvenv.cfg").exists()
            )

        now = listing(self._folder, self._entry_of, opens)
        aliases = Aliases(now)
        for path, entry in now.items():
            is_needed = known.get(path, WITHHELD).kind == "file" or path in self._written
            if entry.kind == "file" and not (is_needed or any(map(selection.includes, aliases.of(path)))):
                now[path] = WITHHELD
        changes = differences(known, now)
        sent = map_in_threads(lambda path: self._stored(path, changes[path]), changes)
        self._known[worker] = now
        return dict(now), dict(zip(changes, sent, strict=True))

    def _stored(self, path: str, entry: FileEntry | None) -> FileEntry | None:
        """The entry with its key in the store, to which the file is uploaded if need be."""
        if not entry or entry.kind != "file":
            return entry
        if (path, entry) not in self._keys:
            if not os.access(self._folder / path, os.R_OK):
                return WITHHELD
            key = self._config.key(os.urandom(12).hex())
            self._store.upload(key, self._folder / path)
            self._keys[path, entry] = key
        return replace(entry, key=self._keys[path, entry])

    def restate(self, traces: Traces, listed: dict[str, FileEntry]) -> None:
        """Take the states of a part's input folders anew here, if what was sent is unchanged.

        A worker's state rests on inodes, so it would never hold on this machine.
        """
        for path, state in traces.input_files.items():
            top = self._folder / path
            if (
                os.path.isabs(path)
                or path in traces.output_files
                or not state.startswith("tree ")
                or ";" in state
            ):
                continue
            anew, name = state_of(str(top), "tree"), os.path.normpath(path)
            below = listing(top, self._entry_of)
            here = {f"{name}/{inner}": entry for inner, entry in below.items()}
            sent = {inner: entry for inner, entry in listed.items() if inner.startswith(f"{name}/")}
            if here == sent and name in listed and self._entry_of(top) == listed[name]:
                traces.input_files[path] = anew

    def apply_changes(self, worker: str, changes: Changes, clashes: list[str]) -> list[str]:
        """Put what a worker's steps wrote beside the notebook. Returns what had changed there meanwhile."""
        clashed = []
        with self.lock:
            known = self._known[worker]
            if problem := next(filter(None, (self._problem(path, known) for path in changes)), None):
                known.update(dict.fromkeys(changes, _UNKNOWN))
                raise UsageError(problem)
            for path in in_working_order(changes):
                entry, target = changes[path], self._folder / path
                here, was = self._entry_of(target), known.pop(path, None)
                if path in clashes or (was != WITHHELD and here not in (was, entry)):
                    clashed.append(path)
                put_in_place(target, entry, self._store)
                if entry and entry.kind == "link":
                    known[path] = entry
                elif entry and (written := self._entry_of(target)):
                    known[path] = written
                    self._keys[path, written] = entry.key
                self._written.add(path)
        return clashed

    def _problem(self, path: str, known: dict[str, FileEntry]) -> str | None:
        """Why a worker's change at a path cannot be made here."""
        if os.path.isabs(path) or ".." in PurePosixPath(path).parts:
            return f"A worker sent a file for {path}, outside the notebook's folder."
        if known.get(path, WITHHELD).kind != "link" and is_sent_as_copy(self._folder, self._folder / path):
            return (
                f"It changed {path}, a link that leads out of the notebook's folder. The worker has a copy "
                "in its place, so the change may be meant for the link or for its target. None of the step's "
                "files were brought here. Let the workers see the notebook's folder."
            )
        return None
