"""What a process's libraries have taken from the disk, which is an input of all the code that it runs."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kale_ext.model.traces import Traces, is_in_packages
from kale_ext.util.file_state import Aspect
from kale_ext.util.installed_files import modules_in, names_in, packed_state, stamp_of
from kale_ext.worker.tracing.audit_events import absolute
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.callers import caller
from kale_ext.worker.tracing.file_record import relative_to
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.library_reads import LibraryReads, Reads
from kale_ext.worker.tracing.noise import Noise
from kale_ext.worker.tracing.status import Activity

_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir", "tempfile.mkstemp", "tempfile.mkdtemp")
_WRITES = os.O_WRONLY | os.O_RDWR


class ProcessInputs:
    """Keeps those inputs from the start of the process, so also in the forkserver, which has no recorder.

    It watches the Python code of each library's import itself. The recorder adds what is read later, or by
    native code and helper processes.
    """

    def __init__(self, notebook_folder: str, noise: Noise, imports: Imports) -> None:
        self._folder = os.path.join(notebook_folder, "")
        self._noise = noise
        self._imports = imports
        self._status = imports.status
        self._reads = LibraryReads()
        self._all = Reads()
        self._packed: dict[str, str] = {}
        self._modules: set[str] = set()
        self._made: set[str] = set()
        """The files that imports have created."""
        self._temporary: tuple[str, ...] = ()
        self._searched: tuple[list[str], list[str]] = [], []
        self._found: dict[str, str] = {}

    def install(self) -> None:
        listen(_EVENTS, self._on_event)
        self._imports.on_missing_submodule.append(self._note_searched)

    def _note_searched(self, folders: Iterable[str]) -> None:
        """Note the names in a package's folders, as a module that is added there would be found."""
        with self._status.own_work(), suppress(OSError, TypeError, ValueError):
            for folder in folders:
                self._reads.add_installed(os.path.abspath(folder), may_list=True)

    def note_look(self, given: Any, folder: int | None) -> None:
        """Note that an import asks whether a path exists."""
        if not isinstance(given, int):
            self._on_event("look", (given, folder))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._imports.in_library or self._status.activity() != Activity.IMPORTING:
            return
        given = arguments[0]
        if isinstance(given, int) or (isinstance(given, str) and given.endswith(".pyc")):
            return  # `update` finds the modules.
        # The call that was given a bad path raises its own error.
        with self._status.own_work(), suppress(OSError, TypeError, ValueError):
            self._note(event, absolute(given, arguments[1] if event == "look" else None), arguments)

    def _note(self, event: str, path: str, arguments: tuple[Any, ...]) -> None:
        path = os.path.normpath(path)
        if event.startswith("tempfile."):
            self._temporary += (path,)
        elif event == "os.mkdir":  # The next import finds the folder, and goes on as this one does.
            self._update_with(self._reads.take())
            self._all.at_import.pop((path, "kind"), None)
        elif event == "open" and arguments[2] & _WRITES:
            if not os.path.lexists(path):
                self._made.add(path)
        elif event in ("open", "look"):
            self._add(path, "content" if event == "open" else "kind")
        elif caller(self._imports).package != "importlib" and path not in map(os.path.abspath, sys.path):
            self._add(path, "listing")

    def _add(self, path: str, aspect: Aspect) -> None:
        if is_in_packages(path):
            self._reads.add_installed(path, may_list=aspect == "listing")
        elif not self._noise.ignores_reading(path) and not path.startswith(self._temporary):
            self._reads.add_at_import(path, aspect, path in self._made)

    def update(self, recorded: Reads | None = None) -> None:
        """Take in what the recorder has seen, and the files of the modules that have been imported since."""
        self._update_with(self._reads.take())
        if recorded:
            self._update_with(recorded)
            self._reads.skip(recorded)
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            with suppress(AttributeError, KeyError):  # Plain access would make a lazy module load itself.
                path = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
                if isinstance(path, str):
                    self._reads.add_installed(os.path.abspath(path))
        self._update_with(self._reads.take())
        for folder in self._all.installed.keys() - self._packed.keys():
            self._packed[folder] = packed_state(folder, self._all.installed[folder])

    def add_recorded(self, traces: Traces) -> None:
        """Take in the installed files that a reused statement read when it ran."""
        self.update()
        for folder, state in traces.installed_files.items():
            if state != self._packed.get(folder):
                new = set(names_in(state)) - self._all.installed.get(folder, {}).keys()
                self._update_with(
                    Reads({folder: {name: stamp_of(f"{folder}{os.sep}{name}") for name in new}})
                )

    def _update_with(self, new: Reads) -> None:
        for folder, stamps in new.installed.items():
            known = self._all.installed.get(folder, {})
            if not stamps.keys() <= known.keys():
                self._all.installed[folder] = stamps | known
                self._packed.pop(folder, None)
        self._all.at_import = new.at_import | self._all.at_import

    def fill(self, traces: Traces) -> None:
        """Add the inputs, as of the last `update`, to traces that have their modules and search path."""
        traces.installed_files = dict(self._packed)
        states: dict[str, dict[str, None]] = {}
        for (path, _), state in self._all.at_import.items():
            states.setdefault(relative_to(self._folder, path), {})[state] = None
        for name, of_path in states.items():
            if name not in traces.output_files:
                files = traces.library_settings if os.path.isabs(name) else traces.input_files
                earlier = files[name].split(";") if name in files else []
                files[name] = ";".join(dict.fromkeys([*earlier, *of_path]))
        if self._searched != (traces.modules, traces.search_path):
            self._searched = list(traces.modules), list(traces.search_path)
            self._found = {
                folder if is_in_packages(folder) else relative_to(self._folder, folder): " ".join(
                    sorted(modules_in(folder).intersection(traces.modules))
                )
                for folder in traces.search_path
            }
        traces.modules_found = dict(self._found)
