"""Wires together all that watches the process while a part runs."""

import sys
from collections.abc import Iterable
from pathlib import Path

from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.task import Task
from kale_ext.worker.process_state import rng
from kale_ext.worker.process_state.capture import StateCapture
from kale_ext.worker.process_state.modules import Patches, own_modules_accessor
from kale_ext.worker.process_state.settings import known_accessors
from kale_ext.worker.process_state.shell_settings import StartupVariables, shell_accessors
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import has_identity
from kale_ext.worker.serialization.torch_tensors import watch_shared_arrays
from kale_ext.worker.shell_state import ShellState
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.tracer import Tracer

_ALWAYS_CHANGING = ("sys", "builtins", "__main__")


class StateWatch:
    """Follows the imports, the settings and the random generators. Its only hooks are those of `imports`."""

    def __init__(
        self, folder: Path, shell: ShellState, library: LibraryObjects, generators: rng.Generators
    ) -> None:
        self._library = library
        self.imports = Imports()
        self.patches = Patches(library, self.imports)
        self.generators = generators
        self._startup_variables = StartupVariables(shell)
        own_modules = own_modules_accessor(self.imports)
        self.settings = StateCapture(
            [
                *shell_accessors(shell),
                self._startup_variables.accessor,
                own_modules,
                *known_accessors(folder),
                self.patches.accessor,
            ]
        )

    def install(self) -> None:
        """Begin to follow imports."""
        self.imports.before_library.append(self.settings.before_import)
        self.imports.after_library += [self._scan_new_modules, self.settings.after_import]
        self.imports.install()
        self._loaded = 0, ""  # How many modules there were when last scanned, and the newest
        self._scan_new_modules()

    def _scan_new_modules(self) -> None:
        loaded = len(sys.modules), next(reversed(sys.modules))
        if loaded == self._loaded:
            return  # Libraries try again and again to import what is not installed.
        self._loaded = loaded
        fresh = sorted(name for name in self._library.unscanned() if not self.imports.is_own(name))
        self._library.scan(fresh)
        self.generators.watch_new_modules()
        self._on_new_modules(fresh)

    def _on_new_modules(self, modules: list[str]) -> None:
        """Is told of the libraries' modules that have been imported since the last call."""

    def start(
        self,
        part: Part,
        modules: Iterable[str],
        unbound: list[str],
        seeded: dict[str, object],
        salt: int | None,
    ) -> None:
        """Note the state just before the part's code runs, and set the random generators.

        `modules` are those that the notebook has names for, and so may patch. `unbound` are the names that
        the part reads, and that no cell above binds.
        """
        for name in modules:
            if name not in _ALWAYS_CHANGING:
                self.patches.watch(name, named=False)
        for path in part.patches:
            self.patches.watch(path, named=True)
        self.generators.start(seeded, salt)
        self.settings.start()
        self._startup_variables.claim(unbound, self._is_data)

    def _is_data(self, value: object) -> bool:
        return has_identity(value) and not callable(value) and id(value) not in self._library.addresses


class ProcessState(StateWatch):
    """Adds a worker's hooks, which stay for as long as its process lives."""

    def __init__(self, folder: Path, shell: ShellState, library: LibraryObjects, secrets: Secrets) -> None:
        super().__init__(folder, shell, library, rng.Generators())
        self.secrets = secrets
        self.tracer = Tracer(folder, self.imports)
        self.install()

    def _on_new_modules(self, modules: list[str]) -> None:
        if "torch" in modules:
            watch_shared_arrays(sys.modules["torch"])

    def finish(self, task: Task, state: NamespaceState, manifest: Manifest) -> dict[str, object]:
        """Note in the manifest what the part used, and return the process state that it changed."""
        drew, generator_states = self.generators.finish(set(state.names) if task.ordered_random else set())
        for name in rng.NAMES:
            if name in drew or name in task.part.reads:
                manifest.read_names[name] = state.names.get(name)
        return self.settings.finish() | generator_states
