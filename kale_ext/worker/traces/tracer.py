"""Gathers a part's traces, from Python's audit events and the other watchers."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from kale_ext.model.handover import Manifest
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces
from kale_ext.store.blobs import Blobs
from kale_ext.worker.state.imports import Imports
from kale_ext.worker.traces import outside
from kale_ext.worker.traces.callers import caller
from kale_ext.worker.traces.disk import Disk
from kale_ext.worker.traces.environment import Environment
from kale_ext.worker.traces.native import paths_in
from kale_ext.worker.traces.sources import Sources, is_installed

EVENTS = outside.EVENTS | {
    *("open", "os.listdir", "os.scandir", "os.remove", "os.rename", "os.truncate", "os.mkdir", "os.rmdir"),
    *("os.link", "os.symlink", "shutil.rmtree", "tempfile.mkstemp", "tempfile.mkdtemp", "os.fork"),
}
_MOST_PATHS_IN_A_LIST = 10_000


class Tracer:
    def __init__(self, home: Path, imports: Imports) -> None:
        self._home = f"{home}{os.sep}"
        self._imports = imports
        self._environment = Environment(imports)
        self._sources = Sources()
        self._environment.install()
        self._sources.install()
        self._disk: Disk | None = None
        self._noting = threading.local()

    def begin(self, task: Task) -> None:
        store = tuple(os.path.abspath(folder) for folder in (*task.blobs, task.folder))
        self._disk = Disk(store) if task.traced else None
        self._doubt, self._forked = "", outside.has_helpers()
        self._helpers = outside.helpers_started()
        self._lazy: set[str] = set()

    @contextmanager
    def _disk_to_note_in(self) -> Iterator[Disk | None]:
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
                if type(value) not in (list, tuple) or len(value) <= _MOST_PATHS_IN_A_LIST:  # type: ignore[arg-type]
                    for path in (path for path in paths_in(value) if "." in path):
                        disk.suspect(os.path.abspath(path), may_be_missing=False)
            segments = task.view.segments
            for key in filter(segments.__contains__, task.view.reach(manifest.read_names)):
                self._lazy.update(os.path.join(self._home, path) for path in segments[key].files)
            for path in self._lazy:
                disk.read(path, "tree")

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        with self._disk_to_note_in() as disk:
            if disk and event in outside.EVENTS:
                self._doubt = self._doubt or outside.doubt_of_event(
                    event, arguments, caller(self._imports)[0]
                )
            elif disk and event == "os.fork":
                self._forked = True
            elif disk:
                self._hear_of_file(disk, event, arguments)

    def _hear_of_file(self, disk: Disk, event: str, arguments: tuple[Any, ...]) -> None:
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))
        match event, arguments[1:]:
            case "open", (_, flags) if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
                disk.read(path, "content")
            case "open", (_, flags):
                disk.write(path) if flags & (os.O_TRUNC | os.O_EXCL) else disk.change(path, "append")
            case "os.listdir" | "os.scandir", _ if not self._imports.depth:
                disk.read(path, "listing")
                if event == "os.scandir" and caller(self._imports, through=("kale_ext",))[0]:
                    disk.read(path, "tree")  # Its entries tell sizes and times, and raise no event.
            case "os.truncate", _:
                disk.change(path, "append")
            case "os.remove" | "os.rmdir", (-1 | None,):  # Else the path is relative to a descriptor.
                disk.change(path, "remove")
            case "os.mkdir", (_, -1 | None):
                disk.make_folder(path)
            case "shutil.rmtree", _:
                disk.write(path, "listing")
            case "os.rename", (target, *_):
                disk.read(path, "tree")
                disk.write(path)
                disk.write(os.path.abspath(os.fsdecode(target)), "tree")
            case "os.link" | "os.symlink", (target, *_):
                disk.write(os.path.abspath(os.fsdecode(target)), "kind")
            case "tempfile.mkstemp" | "tempfile.mkdtemp", _:
                disk.make_temporary(path, caller(self._imports)[0])

    def hear_question(self, given: Any, function: str) -> None:
        with self._disk_to_note_in() as disk:
            if disk:
                by_user, only_asks = caller(self._imports)
                # A library that looks at a file may go on to read it in native code.
                aspect: Any = "content" if not by_user else "kind" if only_asks else "stat"
                if function == "access" or (function == "lstat" and not by_user):
                    aspect = "kind"
                disk.read(os.path.abspath(os.fsdecode(given)), aspect, glance=not by_user)

    def hear_native(self, given: str, access: Literal["read", "write", "append"]) -> None:
        with self._disk_to_note_in() as disk:
            path = os.path.abspath(os.path.expanduser(given.removeprefix("file://")))
            if disk and "://" in given.removeprefix("file://"):
                self._doubt = self._doubt or outside.NETWORK
            elif disk and access == "read":
                disk.read(path, "tree")
                self._lazy.add(path)
            elif disk:
                disk.write(path, "tree") if access == "write" else disk.change(path, "append")

    def finish(self, task: Task, values: Iterable[object], manifest: Manifest) -> None:
        disk, self._disk = self._disk, None
        if disk is None:
            return
        # A memory-mapped array opens its file when it is loaded, and is written to without a trace.
        manifest.files_written = sorted(
            {*manifest.files_written, *map(self._relative, disk.changed_in_place())}
        )
        found, left, doubt = disk.finish()
        self._sources.note_extensions(own := self._imports.own_modules())
        doubt = (
            self._doubt
            or doubt
            or outside.doubt_of_clients(values, self._imports.looked_for - self._imported)
        )
        may_use_files = own or disk.has_listed() or any("*" in pattern for pattern in task.part.files)
        if may_use_files and (self._forked or self._helpers != outside.helpers_started()):
            doubt = doubt or "starts processes that may use files unseen"
        found = {path: state for path, state in self._sources.states.items() if path not in left} | found
        manifest.traces = Traces(
            {self._relative(path): state for path, state in found.items()},
            {self._relative(path): state for path, state in left.items()},
            sorted(self._environment.looked_up),
            sorted(self._imports.looked_for - sys.stdlib_module_names - {"__main__"}),
            [os.path.abspath(entry) for entry in map(str, sys.path) if _holds_packages(entry)],
            doubt,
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
