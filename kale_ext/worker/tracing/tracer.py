"""Gathers a part's traces, from Python's audit events and the other watchers."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from kale_ext.model.manifest import Manifest
from kale_ext.model.task import Task
from kale_ext.model.traces import TODAY, Traces
from kale_ext.store.blobs import Blobs
from kale_ext.util.file_state import ABSENT
from kale_ext.worker.tracing import external_io, file_events
from kale_ext.worker.tracing.callers import caller
from kale_ext.worker.tracing.env_vars import EnvVarReads
from kale_ext.worker.tracing.file_access import FileAccess
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.native_io import paths_in
from kale_ext.worker.tracing.sources import Sources, is_installed
from kale_ext.worker.tracing.subprocesses import ChildProcesses

EVENTS = external_io.EVENTS | file_events.EVENTS | {"os.fork"}
_MAX_PATHS_IN_A_LIST = 10_000


class Tracer:
    """Records what a part takes from outside the notebook, and why it is uncacheable if it is."""

    def __init__(self, notebook_folder: Path, imports: Imports) -> None:
        self._folder = f"{notebook_folder}{os.sep}"
        self._imports = imports
        self._environment = EnvVarReads(imports)
        self._sources = Sources()
        self._environment.install()
        self._sources.install()
        imports.on_own_lookup.append(self._note_absent)
        self._disk: FileAccess | None = None
        self._noting = threading.local()

    def start(self, replies: int) -> None:
        """Begin to watch this process."""
        self._replies = replies

    def _note_absent(self, module: str, folders: Iterable[str]) -> None:
        with self._recording():
            self._sources.note_absent(module, folders)

    def begin(self, task: Task) -> None:
        """Start a part. Nothing is recorded unless its task asks for traces."""
        store = tuple(os.path.abspath(folder) for folder in (*task.blobs, task.folder))
        self._children = ChildProcesses(task.folder)
        self._disk = FileAccess(store, self._children.note_io) if task.traced else None
        self._uncacheable_reason = ""
        self._lazy: set[str] = set()
        """The paths that native code reads. A lazy value may read them again later."""

    @contextmanager
    def _recording(self) -> Iterator[FileAccess | None]:
        """Give the record to add to; None if the part is not traced, or the tracer itself is at a file.

        Errors for a bad path are swallowed, as the call that was given the path raises its own.
        """
        was_busy = self.is_busy
        self._noting.busy = True
        try:
            with suppress(OSError, TypeError, ValueError):
                yield None if was_busy else self._disk
        finally:
            self._noting.busy = was_busy

    @property
    def is_busy(self) -> bool:
        """Whether this thread is inside the tracer, whose own uses of files do not count."""
        return getattr(self._noting, "busy", False)

    def watch_named_files(self, task: Task, given: Iterable[object], manifest: Manifest) -> None:
        """Note the files that the part's code and inputs name, in case native code opens them unseen."""
        self._imported = set(self._imports.looked_for)
        with self._recording() as disk:
            if disk is None:
                return
            for path in (pattern for pattern in task.part.files if "*" not in pattern):
                with suppress(ValueError):
                    disk.watch_candidate(os.path.abspath(path), may_be_missing=True)
            for value in given:
                if type(value) not in (list, tuple) or len(value) <= _MAX_PATHS_IN_A_LIST:  # type: ignore[arg-type]
                    for path in paths_in(value):
                        if "." in path:
                            disk.watch_candidate(os.path.abspath(path), may_be_missing=False)
            segments = task.state.segments
            for key in filter(segments.__contains__, task.state.reach(manifest.read_names)):
                self._lazy.update(os.path.join(self._folder, path) for path in segments[key].files)
            for path in self._lazy:
                disk.read(path, "tree")

    def note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Record one of the audit `EVENTS`."""
        with self._recording() as disk:
            if disk and event in external_io.EVENTS:
                self._note_uncacheable(
                    external_io.reason_for_event(event, arguments, caller(self._imports).is_user)
                )
            elif disk and event == "os.fork":
                self._children.note_fork()
            elif disk:
                file_events.note_event(disk, event, arguments, self._imports)

    def _note_uncacheable(self, reason: str) -> None:
        if reason:
            self._uncacheable_reason = self._uncacheable_reason or reason
            self._children.note_io()

    def note_stat(self, given: Any, function: str) -> None:
        """Record a call of `os.stat` or its like."""
        with self._recording() as disk:
            if disk:
                file_events.note_stat(disk, given, function, self._imports)

    def note_native(self, given: str, access: Literal["read", "write", "append"]) -> None:
        """Record a path or URL that a library is about to open in native code."""
        with self._recording() as disk:
            path = file_events.absolute(os.path.expanduser(given.removeprefix("file://")))
            if disk and "://" in given.removeprefix("file://"):
                self._note_uncacheable(external_io.NETWORK)
            elif disk and access == "read":
                disk.read(path, "tree")
                self._lazy.add(path)
            elif disk and access == "write":
                disk.write(path, "tree")
            elif disk:
                disk.change(path, "append")

    def finish(self, task: Task, values: Sequence[object], manifest: Manifest) -> None:
        """Put the traces into the manifest. `values` are those that the part read or bound."""
        disk, self._disk = self._disk, None
        if disk is None:
            return
        # A memory-mapped array opens its file when it is loaded, and is written to without a trace.
        manifest.files_written = sorted(
            {*manifest.files_written, *map(self._relative, disk.changed_in_place())}
        )
        read, written, reason = disk.finish()
        self._sources.note_extensions(self._imports.own_modules())
        reason = (
            self._uncacheable_reason
            or reason
            or external_io.reason_for_clients(values, self._imports.looked_for - self._imported)
        )
        children = self._children
        if children.did_io or (children.some_unwatched and self._may_pass_files(task, disk, values)):
            reason = reason or "starts processes that may use files unseen"
        sources = dict.fromkeys(self._sources.absent, ABSENT) | self._sources.states
        read = {path: state for path, state in sources.items() if path not in written} | read
        variables = set(self._environment.looked_up)
        if self._sources.read_the_date:
            variables.add(TODAY)
        manifest.traces = Traces(
            {self._relative(path): state for path, state in read.items()},
            {self._relative(path): state for path, state in written.items()},
            sorted(variables),
            sorted(self._imports.looked_for - sys.stdlib_module_names - {"__main__"}),
            [os.path.abspath(entry) for entry in map(str, sys.path) if _holds_packages(entry)],
            reason,
        )

    def _may_pass_files(self, task: Task, disk: FileAccess, values: Sequence[object]) -> bool:
        """Whether there is any sign that the part may hand a child process a file to read."""
        return (
            disk.has_listed()
            or any("*" in pattern for pattern in task.part.files)
            or any(self._imports.is_own(external_io.module_of(value)) for value in values)
            or any(
                os.path.isfile(path)
                for value in values
                if type(value) is list
                for path in paths_in(value[:1])
            )
        )

    def mark_lazy_values(self, manifest: Manifest, blobs: Blobs) -> None:
        """Note on each new segment the files that it may read later, such as a lazy frame's.

        A value that holds a file's name saves to the same bytes whatever is in the file.
        """
        if not self._lazy:
            return
        for key, segment in manifest.segments.items():
            saved = blobs.read(segment.blobs[0]) if segment.blobs else None
            names = ((path, os.fsencode(os.path.basename(path).partition("*")[0])) for path in self._lazy)
            files = sorted(self._relative(path) for path, name in names if saved is None or name in saved)
            if files:
                manifest.segments[key] = replace(segment, files=tuple(files))

    def _relative(self, path: str) -> str:
        return "." if f"{path}{os.sep}" == self._folder else path.removeprefix(self._folder)


def _holds_packages(entry: str) -> bool:
    return "site-packages" in entry or "dist-packages" in entry or not is_installed(f"{entry}{os.sep}")
