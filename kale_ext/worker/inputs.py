"""Brings a worker's process and globals to the state in which a part begins."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from zlib import crc32

from kale_ext.model.manifest import GENERATOR, RUNNING, Manifest, MissingInput, is_library_state
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.task import Task
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.worker.dict_updates import DictUpdates
from kale_ext.worker.library_state.usage import is_unknown, packages_named_by, reader_of_variables
from kale_ext.worker.library_state.watcher import LibraryWatcher
from kale_ext.worker.namespace import Namespace
from kale_ext.worker.process_state import rng
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.serialization.connections import HOLDS_LOCKS
from kale_ext.worker.serialization.heap import Heap, MissingInputError
from kale_ext.worker.serialization.library_objects import resolve
from kale_ext.worker.serialization.moved_code import MOVED_CODE
from kale_ext.worker.serialization.packages import packages_of
from kale_ext.worker.statement_timer import StatementTimer


class InputLoader:
    """Gives a part what its process lacks: on the main line, only what was made elsewhere."""

    def __init__(
        self,
        namespace: Namespace,
        heap: Heap,
        process_state: ProcessState,
        libraries: LibraryWatcher,
        statement_timer: StatementTimer,
    ) -> None:
        self._namespace = namespace
        self._heap = heap
        self.dict_updates = DictUpdates(namespace, heap)
        self._process_state = process_state
        self._tracer = process_state.tracer
        self._libraries = libraries
        self._statement_timer = statement_timer
        self._running: Manifest | None = None
        """The manifest of the part whose code runs."""
        self._modules_before: set[str] = set()
        self._tracer.on_frame_access.append(self._on_frame_access)

    def load(self, task: Task, blobs: Blobs, manifest: Manifest) -> None:
        """Get ready for the part's code. Raises MissingInputError if it cannot run in this process."""
        part, state, namespace = task.part, task.state, self._namespace
        self._names = state.names
        taken = (state.segments[key] for key in state.reach(part.reads) if key in state.segments)
        if task.place == "ahead" and any(segment.type in HOLDS_LOCKS for segment in taken):
            raise MissingInputError(MissingInput("turn", "", None, "one of its inputs may lock a file"))
        MOVED_CODE.update(task.moved_code)
        namespace.begin(task, state, blobs, manifest)
        namespace.run_replayables()
        late = self._restore_before_imports(task, manifest)
        self._bind_variables(task, manifest)
        seeded = {name: self._heap.load(at) for name, at in state.names.items() if name.startswith(GENERATOR)}
        self._statement_timer.start_phase("startup")
        self._process_state.settings.restore(late)

        unseen = self._libraries.begin(part, self._packages_read(state, manifest), state, manifest)
        if unseen and task.place == "ahead":
            raise MissingInputError(
                MissingInput("turn", "", None, f"the state of {unseen[0]} cannot be seen")
            )
        if manifest.uses_unknown_libraries or RUNNING in state.names:
            namespace.bind_function_globals(self._libraries.callback_globals())
        self._heap.watches_everything |= RUNNING in state.names
        if self._libraries.reads_variables:
            self._give_everything("a module of yours", manifest)
        self._heap.take_fingerprints()
        if self._process_state.imports.own_modules() and not part.reads_all:
            self._tracer.own_module_use.begin(
                manifest,
                packages_named_by(part, {}),
                lambda name: self._heap.packages_in(state.reach([name])),
            )
        # On a guessed state, a value may have more names than the state shows.
        namespace.let_go(() if task.hold else part.rebinds)

        modules = [value.__name__ for value in namespace.globals.values() if type(value) is ModuleType]
        salt = None if task.ordered_random else crc32(part.id.encode())
        unbound = [name for name, target in manifest.read_names.items() if target is None]
        self._process_state.start(part, modules, unbound, seeded, salt)
        self._announce(task, manifest)
        self._tracer.before_code(unseen)
        self._running = manifest
        self._tracer.own_module_use.is_in_code = True
        self._modules_before = set(sys.modules)

    def end_code(self, manifest: Manifest) -> None:
        imported = sys.modules.keys() - self._modules_before
        manifest.submodules = sorted(name for name in imported if "." in name and "._" not in name)
        self._running = None
        self._tracer.own_module_use.is_in_code = False

    def _packages_read(self, state: NamespaceState, manifest: Manifest) -> set[str]:
        """The packages of a part's inputs. `import a, b` is one segment, but `a` leads to no `b`."""
        values = {n: self._namespace.globals.get(n) for n in manifest.read_names if n.isidentifier()}
        modules = {name: value for name, value in values.items() if type(value) is ModuleType}
        others = self._heap.packages_in(state.reach(values.keys() - modules.keys()))
        return others.union(*map(packages_of, modules.values()))

    def _restore_before_imports(self, task: Task, manifest: Manifest) -> dict[str, object]:
        """Restore the process state that imports depend on, import, and return the rest of that state."""
        fetch, settings = self._namespace.fetch, self._process_state.settings
        names = [name for name in task.state.process_state_names() if not is_library_state(name)]
        early = {name: fetch(name) for name in names if settings.is_early(name)}
        settings.restore(early)
        with self._tracer.replaying(-1):
            import_quietly(task.part.imported_above)
        if self._libraries.restore(task.part, task.state, manifest, fetch):
            settings.current.clear()  # The set-up may have changed more than libraries.
            settings.restore(early)
        self._statement_timer.start_phase("loading")
        return {name: fetch(name) for name in names if name not in early}

    def _bind_variables(self, task: Task, manifest: Manifest) -> None:
        part, names, namespace = task.part, task.state.names, self._namespace
        wanted = set(filter(str.isidentifier, (*part.reads, *(names if part.reads_all else ()))))
        stored_into = self.dict_updates.candidates(task, manifest)
        wanted -= set(stored_into)
        # In the order in which they were bound, which `globals()` and `__subclasses__()` show.
        namespace.bind([*(name for name in names if name in wanted), *sorted(wanted - names.keys())])
        namespace.bind_function_globals()
        self.dict_updates.stand_in(stored_into)
        namespace.watch_for_deletion(name for name in part.deletes if name in names)
        namespace.bind_history(part.inputs_above)

    def _announce(self, task: Task, manifest: Manifest) -> None:
        """Tell the scheduler that the code begins, and for a part that may be held, with which inputs."""
        inputs = None
        if task.hold:
            inputs = Manifest(manifest.part, manifest.position, time.time(), ran=True)
            inputs.uses_unknown_libraries = manifest.uses_unknown_libraries
            inputs.read_every_variable = manifest.read_every_variable
            inputs.updates = dict(manifest.updates)
            inputs.timers = self._tracer.own_timers()
            # Whether it will draw from a generator is not known yet.
            inputs.read_names = {name: task.state.names.get(name) for name in rng.NAMES} | manifest.read_names
            note_read_segments(task.state, inputs)
        Attempt(Path(task.folder)).mark_code_began(inputs)

    def _on_frame_access(self, frame: FrameType) -> None:
        manifest = self._running
        if manifest and (names := self._tracer.databases.names_sought(frame)) is not None:
            if not manifest.read_names.keys() >= names & self._names.keys():
                self._give_everything("duckdb", manifest)
        elif manifest and not manifest.read_every_variable:
            reader = reader_of_variables(frame, partial(is_unknown, imports=self._process_state.imports))
            if reader and manifest.uses_unknown_libraries:
                self._give_everything(reader, manifest)

    def _give_everything(self, reader: str, manifest: Manifest) -> None:
        manifest.read_every_variable = True
        self._tracer.mark_uncacheable(f"lets {reader} look at the notebook's variables")
        self._namespace.bind_everything()


def import_quietly(paths: Iterable[str]) -> None:
    """Import these dotted paths, and ignore errors.

    An import that fails here fails again in the step that has it, where the user can see it.
    """
    for path in paths:
        with suppress(Exception):
            resolve(path)


def note_read_segments(state: NamespaceState, manifest: Manifest) -> None:
    """Add to a manifest the version of each segment that its part may have used."""
    # In a shared process, a new value may point into one that only an earlier part has loaded.
    pointed_to = {key for segment in manifest.segments.values() for key in segment.needs}
    taken = (*state.reach(manifest.read_names), *sorted(pointed_to - manifest.segments.keys()))
    manifest.read_segments |= {key: state.stamp(key) for key in taken}
