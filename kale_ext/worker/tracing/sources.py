"""Notes the source files that this process imports.

Installed files are left to `process_inputs.py`. Any other is known by its content, and the user's own also by
its code, so that a comment changes nothing.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from typing import Any

from kale_ext.model.clocks import ClockNames
from kale_ext.model.traces import Traces
from kale_ext.util.file_state import ABSENT, state_of
from kale_ext.util.module_source import ModuleSource, module_source
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.file_record import relative_to
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.module_use import OwnModuleUse
from kale_ext.worker.tracing.noise import is_installed

_MAX_ANALYSED_BYTES = 256 << 10
"""Of the user's modules in one process. Parsing so much takes a few tenths of a second."""


class Sources:
    """The state of each imported file that is not installed, by its path."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports
        self.use = OwnModuleUse()
        self.states: dict[str, str] = {}
        self.absent: set[str] = set()
        """The files that an import would have found, had they been there."""
        self._texts: list[str] = []
        self._own: dict[str, tuple[str, ModuleSource | None]] = {}
        """By name, the path and the analysis of each of the user's modules."""
        self._analysed_bytes = 0
        self._loading = ""
        self._loaded_in_part: set[str] = set()
        self._read_as_text: set[str] = set()
        """The source files that other code than the loader has opened, as `inspect` does."""

    def install(self) -> None:
        """Wrap the loader of source files."""
        original = SourceFileLoader.get_code

        def get_code(loader: Any, name: str) -> Any:
            path = os.path.abspath(loader.path)
            if is_installed(path):
                return original(loader, name)
            self._loading = path
            try:
                self._note(name, path, loader)
                return original(loader, name)
            finally:
                self._loading = ""

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]
        listen(["open"], self._on_open)
        listen(["pickle.find_class"], lambda _, arguments: self.use.ask_for(arguments[0]))
        self._imports.on_request.append(self.use.ask_for)

    def _note(self, name: str, path: str, loader: Any) -> None:
        is_first = path not in self.states
        self.states.setdefault(path, state_of(path, "content"))
        _drop_outdated_bytecode(path)
        data = loader.get_data(path)
        self._texts.append(data.decode(errors="replace"))
        if self._imports.is_own(name) or not is_first:
            self._analysed_bytes += len(data)
            # A module that is loaded again, or under a second name, may be used in both its forms.
            is_plain = is_first and name not in self._own and self._analysed_bytes <= _MAX_ANALYSED_BYTES
            self._own[name] = path, module_source(data) if is_plain else None
            self._loaded_in_part.add(path)
            self.use.ask_for(name)

    def _on_open(self, event: str, arguments: tuple[Any, ...]) -> None:
        with suppress(TypeError, OSError):
            path = os.fsdecode(arguments[0])
            if path.endswith(".py") and (path := os.path.abspath(path)) != self._loading:
                self._read_as_text.add(path)

    def begin_part(self) -> None:
        self._loaded_in_part = set()
        self.use.forget()

    def fill(self, traces: Traces, folder: str, use: OwnModuleUse) -> None:
        """Add the imported files to traces that have the code's own files. `folder` ends in a separator."""
        self._note_extensions(self._imports.own_modules())
        recorded = set(traces.input_files)
        for path, state in (dict.fromkeys(self.absent, ABSENT) | self.states).items():
            if (name := relative_to(folder, path)) not in traces.output_files:
                traces.input_files.setdefault(name, state)
        # Nothing is known of a compiled module, nor of one that was imported before the loader was wrapped.
        analysed = dict.fromkeys(filter(_file_of, self._imports.own_modules())) | {
            module: source for module, (_, source) in self._own.items()
        }
        unused = use.unused(analysed)
        traces.unused_modules = sorted(unused)
        traces.sources = {}
        for module, (path, source) in self._own.items():
            name = relative_to(folder, path)
            if not source or path in self._read_as_text or name in traces.output_files:
                continue
            # The recorder has seen the loader's read, and cannot tell it from a program's or from a `stat`.
            if name not in recorded or (
                path in self._loaded_in_part and not traces.programs and ";" not in traces.input_files[name]
            ):
                traces.sources[name] = (
                    f"effects {source.effects}" if module in unused else f"code {source.code}"
                )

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

    def _note_extensions(self, modules: list[str]) -> None:
        """Note the files of the compiled modules among these, which have a loader of their own."""
        for name in modules:
            path = _file_of(name)
            if path not in self.states and path.endswith((".so", ".pyd")):
                self.states[path] = state_of(path, "content")


def _file_of(module: str) -> str:
    path = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return path if isinstance(path, str) else ""


def _drop_outdated_bytecode(source: str) -> None:
    """Remove a source's cached bytecode unless that is newer.

    Python compares whole seconds and sizes, and would run the old code after a quick small edit.
    """
    with suppress(OSError, NotImplementedError, ValueError):
        if os.lstat(compiled := cache_from_source(source)).st_mtime_ns <= os.stat(source).st_mtime_ns:
            os.unlink(compiled)
