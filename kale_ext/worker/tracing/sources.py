"""Notes the source files that this process imports.

An installed package is known by its version; any other file only by its content.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from typing import Any

from kale_ext.model.clocks import ClockNames
from kale_ext.util.file_state import ABSENT, state_of
from kale_ext.worker.tracing.noise import is_installed


class Sources:
    """The state of each imported file that is not installed, by its path."""

    def __init__(self) -> None:
        self.states: dict[str, str] = {}
        self.absent: set[str] = set()
        """The files that an import would have found, had they been there."""
        self._texts: list[str] = []

    def install(self) -> None:
        """Wrap the loader of source files."""
        original = SourceFileLoader.get_code

        def get_code(loader: Any, name: str) -> Any:
            path = os.path.abspath(loader.path)
            if not is_installed(path):
                self.states.setdefault(path, state_of(path, "content"))
                _drop_outdated_bytecode(path)
                self._texts.append(loader.get_data(path).decode(errors="replace"))
            return original(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def timers(self) -> list[str]:
        """The names that measure time in these files."""
        names = ClockNames()
        names.learn(self._texts)
        return sorted(names.timers)

    def note_absent(self, module: str, folders: Iterable[str]) -> None:
        """Note the files in `folders` that an import of the module would find if they were there."""
        for folder in folders:
            stem = os.path.abspath(os.path.join(folder, module.rpartition(".")[2]))
            for path in (f"{stem}.py", os.path.join(stem, "__init__.py")):
                if state_of(path, "kind") == ABSENT:
                    self.absent.add(path)

    def note_extensions(self, modules: list[str]) -> None:
        """Note the files of the compiled modules among these, which have a loader of their own."""
        for name in modules:
            path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(path, str) and path not in self.states and path.endswith((".so", ".pyd")):
                self.states[path] = state_of(path, "content")


def _drop_outdated_bytecode(source: str) -> None:
    """Remove a source's cached bytecode unless that is newer.

    Python compares whole seconds and sizes, and would run the old code after a quick small edit.
    """
    with suppress(OSError, NotImplementedError, ValueError):
        if os.lstat(compiled := cache_from_source(source)).st_mtime_ns <= os.stat(source).st_mtime_ns:
            os.unlink(compiled)
