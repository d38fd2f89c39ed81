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
    def __init__(self, home: Path, imports: Imports) -> None:
        self._home = f"{home}{os.sep}"
        self._imports = imports
        self._environment = EnvVarReads(imports)
        self._sources = Sources()
        self._environment.install()
        self._sources.install()
        imports.on_own_lookup.append(self._note_rivals)
        self._disk: FileAccess | None = None
        self._noting = threading.local()

    def _note_rivals(self, module: str, folders: Iterable[str]) -> None:
        with self._disk_to_note_in():
            self._sources.note_rivals(module, folders)

    def begin(self, task: Task) -> None:
        store = tuple(os.path.abspath(folder) for folder in (*task.blobs, task.folder))
        self._helpers = ChildProcesses(task.folder)
        self._disk = FileAccess(store, self._helpers.note_use_of_outside) if task.traced else None
        self._doubt = ""
        self._lazy: set[str] = set()

    @contextmanager
    def _disk_to_note_in(self) -> Iterator[FileAccess | None]:
        """None while this is itself looking at a file. A path that cannot be one is the call's concern."""
        was_busy = self.is_busy
        self._noting.busy = True
        try:
            with suppress(OSError, TypeError, ValueError):
                yield None if was_busy else self._disk
        finally:
            self._noting.busy = was_busy

    @property
    def is_busy(self) -> bool:
        return getattr(self._noting, "busy", False)

    def expect(self, task: Task, given: Iterable[object], manifest: Manifest) -> None:
        """Note the files that the part's code and inputs name, in case native code opens them unseen."""
        self._imported = set(self._imports.looked_for)
        with self._disk_to_note_in() as disk:
            if disk is None:
                return
            for path in (pattern for pattern in task.part.files if "*" not in pattern):
                with suppress(ValueError):
                    disk.suspect(os.path.abspath(path), may_be_missing=True)
            for value in given:
                if type(value) not in (list, tuple) or len(value) <= _MAX_PATHS_IN_A_LIST:  # type: ignore[arg-type]
                    for path in (path for path in paths_in(value) if "." in path):
                        disk.suspect(os.path.abspath(path), may_be_missing=False)
            segments = task.state.segments
            for key in filter(segments.__contains__, task.state.reach(manifest.read_names)):
                self._lazy.update(os.path.join(self._home, path) for path in segments[key].files)
            for path in self._lazy:
                disk.read(path, "tree")

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        with self._disk_to_note_in() as disk:
            if disk and event in external_io.EVENTS:
                self._note_doubt(external_io.doubt_of_event(event, arguments, caller(self._imports).is_user))
            elif disk and event == "os.fork":
                self._helpers.note_fork()
            elif disk:
                file_events.note(disk, event, arguments, self._imports)

    def _note_doubt(self, doubt: str) -> None:
        if doubt:
            self._doubt = self._doubt or doubt
            self._helpers.note_use_of_outside()

    def hear_question(self, given: Any, function: str) -> None:
        with self._disk_to_note_in() as disk:
            if disk:
                file_events.note_question(disk, given, function, self._imports)

    def hear_native(self, given: str, access: Literal["read", "write", "append"]) -> None:
        with self._disk_to_note_in() as disk:
            path = file_events.absolute(os.path.expanduser(given.removeprefix("file://")))
            if disk and "://" in given.removeprefix("file://"):
                self._note_doubt(external_io.NETWORK)
            elif disk and access == "read":
                disk.read(path, "tree")
                self._lazy.add(path)
            elif disk:
                disk.write(path, "tree") if access == "write" else disk.change(path, "append")

    def finish(self, task: Task, values: Sequence[object], manifest: Manifest) -> None:
        disk, self._disk = self._disk, None
        if disk is None:
            return
        # A memory-mapped array opens its file when it is loaded, and is written to without a trace.
        manifest.files_written = sorted(
            {*manifest.files_written, *map(self._relative, disk.changed_in_place())}
        )
        found, left, doubt = disk.finish()
        self._sources.note_extensions(self._imports.own_modules())
        doubt = (
            self._doubt
            or doubt
            or external_io.doubt_of_clients(values, self._imports.looked_for - self._imported)
        )
        helpers = self._helpers
        if helpers.used_outside or (helpers.some_unwatched and self._deals_in_files(task, disk, values)):
            doubt = doubt or "starts processes that may use files unseen"
        found = {
            path: state
            for path, state in (dict.fromkeys(self._sources.absent, ABSENT) | self._sources.states).items()
            if path not in left
        } | found
        manifest.traces = Traces(
            {self._relative(path): state for path, state in found.items()},
            {self._relative(path): state for path, state in left.items()},
            sorted({*self._environment.looked_up, *([TODAY] if self._sources.read_the_date else [])}),
            sorted(self._imports.looked_for - sys.stdlib_module_names - {"__main__"}),
            [os.path.abspath(entry) for entry in map(str, sys.path) if _holds_packages(entry)],
            doubt,
        )

    def _deals_in_files(self, task: Task, disk: FileAccess, values: Sequence[object]) -> bool:
        """Whether there is any sign that it may hand a helper a file to read."""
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
        """A value that holds a file's name saves to the same bytes whatever is in the file."""
        for key, segment in manifest.segments.items() if self._lazy else ():
            saved = blobs.read(segment.blobs[0]) if segment.blobs else None
            names = ((path, os.fsencode(os.path.basename(path).partition("*")[0])) for path in self._lazy)
            if files := sorted(
                self._relative(path) for path, name in names if saved is None or name in saved
            ):
                manifest.segments[key] = replace(segment, files=tuple(files))

    def _relative(self, path: str) -> str:
        return "." if f"{path}{os.sep}" == self._home else path.removeprefix(self._home)


def _holds_packages(entry: str) -> bool:
    return "site-packages" in entry or "dist-packages" in entry or not is_installed(f"{entry}{os.sep}")
