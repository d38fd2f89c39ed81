"""Lists the files that a part reads and writes, so that steps that share a file can be put in order.

The lists come from Python's audit events and known native calls, which are also passed to the tracer.
"""

import functools
import os
import sys
from pathlib import Path
from typing import Any, Literal

from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.tracer import EVENTS, Tracer

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.remove", "os.rename", "os.truncate", "sqlite3.connect"}
)


class FileUses:
    """The paths that the current part has used, relative to the notebook's folder if they are in it."""

    def __init__(self, notebook_folder: Path, imports: Imports, tracer: Tracer) -> None:
        self._tracer = tracer
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.appended: set[str] = set()
        self.recent: dict[str, bool] = {}
        """Each path used, and whether it was written. The timer clears this before each statement."""
        self.watching = False
        self._folder = f"{notebook_folder}{os.sep}"
        self._imports = imports
        caches = [str(Path.home() / name) for name in (".cache", ".config", ".ipython", ".matplotlib")]
        system = ["/proc", "/sys", "/dev", "/etc", "/usr/share", sys.prefix, sys.base_prefix, *caches]
        # A folder that holds the notebook is no system folder, whatever its name.
        self._system_folders = tuple(
            f"{folder}{os.sep}" for folder in system if not notebook_folder.is_relative_to(folder)
        )

    def install(self) -> None:
        """Add the audit hook, which cannot be removed again, and wrap `os.stat` and its like."""

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in EVENTS and not self._imports.in_library and not self._tracer.is_busy:
                self._tracer.note_event(event, arguments)
                if event in _EVENTS and self.watching:
                    self._note(event, arguments)

        sys.addaudithook(hook)
        for name in ("stat", "lstat", "access", "readlink"):
            self._wrap_stat(name)

    def _wrap_stat(self, name: str) -> None:
        """Wrap a function of `os` that raises no audit event. `os.path.exists` and `glob` rest on these."""
        original = getattr(os, name)

        @functools.wraps(original)
        def ask(path: Any, *arguments: Any, **options: Any) -> Any:
            if not self._imports.in_library and not self._tracer.is_busy and options.get("dir_fd") is None:
                self._tracer.note_stat(path, name)
                if self.watching and not self._imports.depth and name == "stat":
                    self._add(self.read, path)
            return original(path, *arguments, **options)

        ask.__module__ = "os"
        setattr(os, name, ask)
        for supported in (
            os.supports_fd,
            os.supports_dir_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if original in supported:
                supported.add(ask)

    def start(self) -> None:
        """Begin the lists of a new part."""
        self.read = set()
        self.written = set()
        self.appended = set()
        self.watching = True

    def note_native(self, path: str, access: Literal["read", "write", "append"]) -> None:
        """Note a path that a library is about to open in native code."""
        self._tracer.note_native(path, access)
        if self.watching and "://" not in path:
            self._add(self.read if access == "read" else self.written, path)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            if flags & os.O_APPEND:
                self._add(self.appended, arguments[0])
            self._add(self.written if flags & _WRITES else self.read, arguments[0])
            if flags & os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL):
                self._add(self.read, arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            if not self._imports.depth:
                self._add(self.read, arguments[0] or ".", os.sep)
        elif arguments[0] != ":memory:":
            for path in arguments[: 2 if event == "os.rename" else 1]:
                self._add(self.written, path)

    def _add(self, paths: set[str], given: object, suffix: str = "") -> None:
        if not isinstance(given, str | bytes | os.PathLike) or not given:
            return  # A descriptor
        try:
            path = os.path.abspath(os.fsdecode(given)) + suffix
        except OSError:  # The working directory is gone.
            return
        is_code = "__pycache__" in path or "site-packages" in path or os.path.basename(path).startswith("<")
        if not is_code and not path.startswith(self._system_folders):
            path = path.removeprefix(self._folder) or f".{os.sep}"
            paths.add(path)
            self.recent[path] = paths is not self.read or self.recent.get(path, False)
