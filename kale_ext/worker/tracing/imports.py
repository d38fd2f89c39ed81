"""Tells the user's own modules from libraries, and says when a library is being imported.

What importing a library does to the process is not the notebook's doing: the next process that
imports it gets the same. Python has no event for the end of an import, so its loader is wrapped.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any


class Imports:
    """Watches imports, and calls its listeners before and after that of a library."""

    def __init__(self, notebook_folder: Path) -> None:
        self.before_library: list[Callable[[], None]] = []
        self.after_library: list[Callable[[], None]] = []
        self.on_own_lookup: list[Callable[[str, list[str]], None]] = []
        """Each is called with a module of the user's that was looked for, and the folders searched."""
        self.in_library = False
        self.depth = 0
        """How many imports are under way, one inside the other."""
        self.looked_for = {name.partition(".")[0] for name in sys.modules}
        """The top-level names imported, found or not: installing an optional package can change a result."""
        self._own: set[str] = set()
        self._library_path = {entry for entry in sys.path if Path(entry).resolve() != notebook_folder}

    def is_own(self, module: str) -> bool:
        """Whether a module is the user's own, and no library's."""
        return module.partition(".")[0] in self._own

    def own_modules(self) -> list[str]:
        """The names of the user's own modules that are imported."""
        return [name for name in sys.modules if self.is_own(name)] if self._own else []

    def _classify(self, package: str) -> None:
        """Note a package as the user's if it is in the notebook's folder, or on a path that it added."""
        if package in sys.modules or package in sys.builtin_module_names:
            return
        if found := PathFinder.find_spec(package, self._added_path()):
            first = PathFinder.find_spec(package)
            if first and first.origin == found.origin:
                self._own.add(package)

    def _added_path(self) -> list[str]:
        return [e for e in map(str, sys.path) if e not in self._library_path and "site-packages" not in e]

    def _report_own_lookup(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        folders = list(getattr(sys.modules.get(parent), "__path__", ())) if parent else self._added_path()
        for listener in self.on_own_lookup:
            listener(name, folders)

    def install(self) -> None:
        """Wrap the function through which Python makes every import."""
        bootstrap: Any = importlib._bootstrap
        original = bootstrap._find_and_load

        def find_and_load(name: str, importer: object) -> Any:
            self.looked_for.add(name.partition(".")[0])
            if (
                self.in_library
                or name in sys.modules
                or threading.current_thread() is not threading.main_thread()
            ):
                return original(name, importer)
            self.depth += 1
            self._classify(name.partition(".")[0])
            self.in_library = is_library = not self.is_own(name)
            try:
                if is_library:
                    for listener in self.before_library:
                        listener()
                return original(name, importer)
            finally:
                if is_library:
                    for listener in self.after_library:
                        listener()
                else:
                    self._report_own_lookup(name)
                self.in_library = False
                self.depth -= 1

        # Warnings skip the frames of this file name when they look for the code to blame.
        find_and_load.__code__ = find_and_load.__code__.replace(co_filename=original.__code__.co_filename)
        bootstrap._find_and_load = find_and_load
