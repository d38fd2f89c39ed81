"""Tells the user's own modules from libraries, and says when a library is being imported.

What importing a library does to the process is not the notebook's doing: the next process that
imports it gets the same. Python has no event for the end of an import, so its machinery is wrapped.
"""

import gc
import importlib.metadata
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from typing import Any

from kale_ext.libraries.known import known
from kale_ext.worker.tracing.noise import is_installed
from kale_ext.worker.tracing.status import Activity, SharedStatus

_PYTHONS_OWN = ("__main__", "__mp_main__", "sitecustomize", "usercustomize")
_IMPORT_THRESHOLD = 200_003
"""The cycle collector's first threshold while a library is imported.

Nearly all that an import makes lives on, so frequent collections only cost time. The number is odd, so that
a threshold which the library sets can be told from it.
"""


class Imports:
    """Watches imports, and calls its listeners around an outermost one that loads a library's module."""

    def __init__(self) -> None:
        self.status = SharedStatus()
        self.before_library: list[Callable[[], object]] = []
        self.after_library: list[Callable[[], object]] = []
        self.on_own_lookup: list[Callable[[str, list[str]], None]] = []
        """Each is called with a module of the user's that was looked for, and the folders searched."""
        self.on_request: list[Callable[[str], None]] = []
        """Each is called with a module of the user's that is asked for by name, as through `importlib`."""
        self.on_missing_submodule: list[Callable[[Iterable[str]], None]] = []
        """Each is called with the folders of a package in which a module was looked for in vain."""
        self.in_library = False
        self.importing = ""
        """The package that the main thread imports, not counting what a library imports in turn."""
        self.looked_for = {name.partition(".")[0] for name in sys.modules}
        """The top-level names imported, found or not: installing an optional package can change a result."""
        self._own: set[str] = set()
        self._activity_before: int = Activity.RUNNING
        self._threshold_before = 0
        self._replaced: list[tuple[object, str, object, object]] = []
        """Each owner and name that `install` has set, with the original and the wrapper."""

    def is_own(self, module: str) -> bool:
        """Whether a module is the user's own: not in site-packages, and not a known library's."""
        return module.partition(".")[0] in self._own

    def own_modules(self) -> list[str]:
        """The names of the user's own modules that are imported."""
        return [name for name in list(sys.modules) if self.is_own(name)] if self._own else []

    def _classify(self, spec: ModuleSpec) -> None:
        if "." in spec.name or spec.name in _PYTHONS_OWN:
            return
        places = (
            [spec.origin]
            if spec.has_location and spec.origin
            else list(spec.submodule_search_locations or ())
        )
        has_row = spec.name not in sys.stdlib_module_names and known(spec.name)
        if places and not has_row and not any(map(is_installed, places)):
            self._own.add(spec.name)

    def _report_own_lookup(self, name: str) -> None:
        if parent := name.rpartition(".")[0]:
            folders = list(getattr(sys.modules.get(parent), "__path__", ()))
        else:
            folders = [entry for entry in map(str, sys.path) if not is_installed(f"{entry}/")]
        for listener in self.on_own_lookup:
            listener(name, folders)

    def _enter_library(self) -> None:
        self.in_library = True
        self._threshold_before = gc.get_threshold()[0]
        if self._threshold_before:
            gc.set_threshold(_IMPORT_THRESHOLD)
        self._activity_before = self.status.switch(max(self.status.activity(), Activity.IMPORTING))
        for listener in self.before_library:
            listener()

    def _leave_library(self) -> None:
        try:
            for listener in self.after_library:
                listener()
        finally:
            if gc.get_threshold()[0] == _IMPORT_THRESHOLD:
                gc.set_threshold(self._threshold_before)
            self.status.switch(self._activity_before)
            self.in_library = False

    def install(self) -> None:
        """Wrap the functions through which Python finds and loads every module."""
        for module in [module for name, module in sys.modules.items() if "." not in name]:
            if isinstance(spec := getattr(module, "__dict__", {}).get("__spec__"), ModuleSpec):
                self._classify(spec)
        bootstrap: Any = importlib._bootstrap
        find_and_load, find_spec, load = (
            bootstrap._find_and_load,
            bootstrap._find_spec,
            bootstrap._load_unlocked,
        )

        def _find_and_load(name: str, importer: object) -> Any:
            package = name.partition(".")[0]
            self.looked_for.add(package)
            if package in self._own:
                for listener in self.on_request:
                    listener(name)
            if self.in_library or name in sys.modules or not _in_main_thread():
                return find_and_load(name, importer)
            outer, self.importing = self.importing, package
            try:
                return find_and_load(name, importer)
            finally:
                self.importing = outer
                if self.in_library and outer != package:  # `import a.b` imports `a` from within.
                    self._leave_library()
                elif package in self._own:
                    self._report_own_lookup(name)

        def _find_spec(name: str, *arguments: Any) -> Any:
            self.looked_for.add(name.partition(".")[0])
            before = self.status.activity()
            try:
                self.status.switch(max(before, Activity.IMPORTING))
                spec = find_spec(name, *arguments)
                if spec is None and "." in name:
                    for listener in self.on_missing_submodule:
                        listener(arguments[0] or ())
                return spec
            finally:
                self.status.switch(before)

        def _load_unlocked(spec: ModuleSpec) -> Any:
            self._classify(spec)
            is_asked_for = spec.name.partition(".")[0] == self.importing
            if is_asked_for and not self.in_library and not self.is_own(spec.name) and _in_main_thread():
                self._enter_library()
            return load(spec)

        for wrapper in (_find_and_load, _find_spec, _load_unlocked):
            # Warnings skip the frames of this file name when they look for the code to blame.
            wrapper.__code__ = wrapper.__code__.replace(co_filename=load.__code__.co_filename)
            self._replace(bootstrap, wrapper.__name__, wrapper)
        self._replace(importlib.util, "_find_spec", _find_spec)
        self._wrap_metadata_search()

    def uninstall(self) -> None:
        """Put Python's own functions back. A wrapper that other code has wrapped in turn must stay."""
        self.before_library.clear()
        self.after_library.clear()
        while self._replaced:
            owner, name, original, wrapper = self._replaced.pop()
            if getattr(owner, name) is wrapper:
                setattr(owner, name, original)

    def _replace(self, owner: object, name: str, wrapper: object) -> None:
        self._replaced.append((owner, name, getattr(owner, name), wrapper))
        setattr(owner, name, wrapper)

    def _wrap_metadata_search(self) -> None:
        """Keep `importlib.metadata`'s listing of the folders of `sys.path` out of the record."""
        folder: Any = vars(importlib.metadata)["FastPath"]
        children = folder.children

        def list_children(path: object) -> Any:
            before = self.status.switch(max(self.status.activity(), Activity.IMPORTING))
            try:
                return children(path)
            finally:
                self.status.switch(before)

        self._replace(folder, "children", list_children)


def _in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident
