"""All the watchers of process state, wired together."""

import functools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.model.handover import Manifest
from kale_ext.model.plan import Part
from kale_ext.model.task import Task
from kale_ext.model.view import View
from kale_ext.worker.state import generators
from kale_ext.worker.state.ambient import Ambient
from kale_ext.worker.state.facets import Facet, known_facets
from kale_ext.worker.state.files import Files
from kale_ext.worker.state.imports import Imports
from kale_ext.worker.state.modules import Patches, own_modules_facet
from kale_ext.worker.values.library_objects import LibraryObjects
from kale_ext.worker.values.tensors import note_array

if TYPE_CHECKING:
    from kale_ext.worker.shell import ZMQInteractiveShell

_ALWAYS_CHANGING = ("sys", "builtins", "__main__")


class ProcessState:
    def __init__(self, home: Path, shell: "ZMQInteractiveShell", library: LibraryObjects) -> None:
        self._library = library
        self._imports = Imports(home)
        self._files = Files(home, self._imports)
        self._patches = Patches(library, self._imports)
        self._generators = generators.Generators()
        own_modules = own_modules_facet(self._imports)
        self.ambient = Ambient([*_shell_facets(shell), own_modules, *known_facets(home), self._patches.facet])
        self._imports.before_library.append(self.ambient.before_import)
        self._imports.after_library += [self._meet_new_modules, self.ambient.after_import]
        self._imports.install()
        self._meet_new_modules()
        self._files_installed = False

    def _meet_new_modules(self) -> None:
        fresh = sorted(name for name in self._library.unscanned() if not self._imports.is_own(name))
        self._library.scan(fresh)
        self._generators.watch_new_modules()
        if "torch" in fresh:
            _watch_shared_arrays(sys.modules["torch"])

    def start(self, part: Part, modules: Iterable[str], seeded: dict[str, object], salt: int | None) -> None:
        for name in modules:
            if name not in _ALWAYS_CHANGING:
                self._patches.watch(name, named=False)
        for path in part.patches:
            self._patches.watch(path, named=True)
        self._generators.start(seeded, salt)
        self.ambient.start()
        if not self._files_installed:  # The hook slows imports down, and cannot be removed.
            self._files_installed = True
            self._files.install()
        self._files.start()

    def finish(self, task: Task, view: View, manifest: Manifest) -> dict[str, object]:
        """Notes in the manifest what the part used, and returns the state that it changed."""
        files = self._files
        files.watching = False
        manifest.files_read, manifest.files_written = sorted(files.read), sorted(files.written)
        manifest.files_appended = sorted(files.appended)
        drew, states = self._generators.finish(set(view.names) if task.ordered_random else set())
        for name in generators.NAMES:
            if name in drew or name in task.part.reads:
                manifest.read_names[name] = view.names.get(name)
        return self.ambient.finish() | states


def _shell_facets(shell: "ZMQInteractiveShell") -> list[Facet]:
    def repeat_settings(_: object, __: str, settings: Any) -> None:
        for name, line in settings[len(shell.settings) :]:
            shell.run_line_magic(name, line)
        shell.settings = settings

    def own_magics(_: object) -> dict[str, Any]:
        tables = shell.magics_manager.magics.items()
        magics = {f"{kind} {name}": function for kind, table in tables for name, function in table.items()}
        return {key: f for key, f in magics.items() if getattr(f, "__module__", None) == "__main__"}

    def register(_: object, key: str, function: Any) -> None:
        shell.register_magic_function(function, *key.split(" ", 1))

    return [
        Facet("IPython settings", "sys", lambda _: {"": shell.settings}, repeat_settings),
        Facet(
            "IPython's choice of results",
            "sys",
            lambda _: {"": shell.ast_node_interactivity},
            lambda _, __, value: setattr(shell, "ast_node_interactivity", value),
        ),
        Facet("magic", "sys", own_magics, register),
    ]


def _watch_shared_arrays(torch: Any) -> None:
    def watched(name: str) -> None:
        original = getattr(torch, name)

        @functools.wraps(original)
        def convert(*arguments: Any, **keywords: Any) -> Any:
            return note_array(original(*arguments, **keywords), arguments[0] if arguments else None)

        convert.__module__, convert.__qualname__ = "torch", name
        setattr(torch, name, convert)

    watched("from_numpy")
