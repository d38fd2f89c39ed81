"""Sees the files that native code opens where system calls are not watched, by the known `native_files`."""

import functools
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kale_ext.libraries.known import NativeAccess, known
from kale_ext.model.manifest import Manifest
from kale_ext.model.task import Task
from kale_ext.store.blobs import Blobs
from kale_ext.worker.tracing.audit_events import AuditEvents, absolute
from kale_ext.worker.tracing.callers import module_of
from kale_ext.worker.tracing.file_record import relative_to
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.status import Activity

_PATH_KEYWORD = re.compile(r"\w*(file|path|source|dir)\w*|where|sink|dest|name|fname|f|fp|data|target")
_MAX_PATH_LENGTH = 1024
# These open files in methods of compiled classes, which cannot be wrapped.
_UNCOVERED = re.compile(
    r"\b(pyarrow|pa)\.(_\w*fs|fs|flight|OSFile)\b|\bfrom pyarrow import .*\b(fs|flight|OSFile)\b"
)


def unwatched_known_packages(source: str, values: Iterable[object]) -> list[str]:
    """The known packages that code with this source and these variables uses in a way that no row covers."""
    modules = set(map(module_of, values))
    packages = {module.partition(".")[0] for module in modules} | set(
        re.findall(r"(?:import|from) (\w+)", source)
    )
    found = [name for name in sorted(packages) if (row := known(name)) and row.native_files is None]
    return [*found, "pyarrow"] if any(map(_UNCOVERED.search, (source, *modules))) else found


class NativeCalls:
    """Wraps the known calls of each library once it is imported, and tells the recorder their paths."""

    def __init__(self, notebook_folder: str, recorder: Recorder, events: AuditEvents) -> None:
        self._folder = os.path.join(notebook_folder, "")
        self._recorder = recorder
        self._events = events
        self._packages: set[str] = set()
        self._waiting: dict[str, NativeAccess] = {}
        """By dotted path, the calls whose modules are not imported yet."""
        self._read: set[str] = set()
        """The paths that this part gave to native code. A lazy value may read them again later."""

    def watch_new_modules(self) -> None:
        for package in [name for name in list(sys.modules) if "." not in name and name not in self._packages]:
            self._packages.add(package)
            row = known(package)
            for access, paths in ((row and row.native_files) or {}).items():
                self._waiting |= dict.fromkeys(paths.split(), access)
        for path, access in list(self._waiting.items()):
            with suppress(AttributeError, LookupError, TypeError):  # Not imported, or another version
                self._wrap(path, access)
                del self._waiting[path]

    def _wrap(self, path: str, access: NativeAccess) -> None:
        package, *between, attribute = path.split(".")
        # Not by `getattr`, with which a lazy package imports its modules.
        owner = functools.reduce(lambda outer, name: vars(outer)[name], between, sys.modules[package])
        original = getattr(owner, attribute)
        is_method = isinstance(owner, type)

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._events.tell(self._note, access, arguments[is_method:], keywords)
            return original(*arguments, **keywords)

        # So that pickle finds it by name, and warnings that skip frames skip this one.
        watched.__module__ = owner.__module__ if is_method else owner.__name__
        watched.__qualname__ = f"{owner.__qualname__}.{attribute}" if is_method else attribute
        setattr(owner, attribute, watched)

    def _note(
        self, access: NativeAccess, arguments: tuple[Any, ...], keywords: dict[str, Any], by: int
    ) -> None:
        """Report the paths in the first argument that has any."""
        mode = access[0]
        if access == "by mode":
            mode = str(keywords.get("mode") or (arguments[1] if len(arguments) > 1 else "r"))
        named = (value for keyword, value in keywords.items() if _PATH_KEYWORD.fullmatch(keyword))
        for given in next(filter(None, map(_paths_in, (*arguments[:2], *named))), ()):
            name = given.removeprefix("file://")
            path = absolute(os.path.expanduser(name))
            if "://" in name:
                self._recorder.connect(name.partition("://")[2].partition("/")[0].rpartition("@")[2], by)
            elif mode[0] == "a" or "+" in mode:
                self._recorder.open(path, os.O_RDWR | os.O_CREAT, by)
            elif mode[0] == "r":
                self._recorder.read(path, "tree", by)
                self._read.add(os.path.normpath(path))
                if access == "by mode":  # Such a file stays open, and HDF5 locks it.
                    self._recorder.lock(path, by)
            else:
                self._recorder.overwrite(path, by)

    def begin(self, task: Task) -> None:
        self._read = set()
        self.read_lazy_files(task, {name: task.state.names.get(name) for name in task.part.reads})

    def read_lazy_files(self, task: Task, read_names: dict[str, str | None]) -> None:
        """Note the files that the part's inputs read only when they are used, as a lazy frame does."""
        segments = task.state.segments
        for key in filter(segments.__contains__, task.state.reach(read_names)):
            for path in (os.path.join(self._folder, name) for name in segments[key].files):
                self._read.add(path)
                self._recorder.read(path, "tree", Activity.RUNNING)

    def read_again(self) -> None:
        """Note once more the files that a lazy value of this part may read at any time."""
        for path in self._read:
            self._recorder.read(path, "tree", Activity.RUNNING)

    def mark_lazy_values(self, task: Task, manifest: Manifest) -> None:
        """Note on each new segment the files that it may read later.

        A value that holds a file's name saves to the same bytes whatever is in the file.
        """
        if not self._read:
            return
        blobs = Blobs([Path(folder) for folder in task.blobs])
        names = {path: os.fsencode(os.path.basename(path).partition("*")[0]) for path in self._read}
        for key, segment in manifest.segments.items():
            saved = blobs.read(segment.blobs[0]) if segment.blobs and not segment.has_secret else None
            paths = (path for path, name in names.items() if saved is None or name in saved)
            if files := sorted(relative_to(self._folder, path) for path in paths):
                manifest.segments[key] = replace(segment, files=tuple(files))


def _paths_in(value: object) -> list[str]:
    """The paths in a value that is a path, or a list of nothing but paths; else none."""
    items: Any = value if type(value) in (list, tuple) else (value,)
    if not all(issubclass(type(item), str | os.PathLike) for item in items):
        return []
    paths = map(os.fsdecode, items)
    return [
        path for path in paths if 0 < len(path) < _MAX_PATH_LENGTH and "\n" not in path and "\0" not in path
    ]
