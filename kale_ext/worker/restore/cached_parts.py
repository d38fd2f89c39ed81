"""Loads whole steps from the cache. `runs/restore/cached_parts.py` has chosen them."""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

from kale_ext.masking.secrets import Secrets
from kale_ext.model.changes import first_change
from kale_ext.model.manifest import GENERATOR, PROCESS_STATE, UNSAVED, Manifest, split_reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part, ReplayableStatement
from kale_ext.model.restore import RestoreTask
from kale_ext.store.attempt import Attempt
from kale_ext.store.blobs import Blobs
from kale_ext.store.end_values import read_end_value
from kale_ext.worker.inputs import import_quietly
from kale_ext.worker.process_state.settings import Removed
from kale_ext.worker.process_state.state import StateWatch
from kale_ext.worker.restore.hash_order import HashOrder
from kale_ext.worker.restore.showing import Console
from kale_ext.worker.restore.slow_units import renew_outputs
from kale_ext.worker.serialization.heap import Heap
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.shell_state import ShellState


class CachedParts:
    """One per restore. If a part cannot be loaded after all, it runs, and so do all below it."""

    def __init__(
        self,
        task: RestoreTask,
        shell: ShellState,
        process: StateWatch,
        library: LibraryObjects,
        blobs: Path,
        secrets: Secrets,
        hash_order: HashOrder,
    ) -> None:
        self.loaded: dict[str, float] = {}
        """The parts that have been loaded, each with how long its code once took."""
        self._task = task
        self._shell = shell
        self._process = process
        self._library = library
        self._blobs = Blobs([blobs], secrets)
        self._secrets = secrets
        self._hash_order = hash_order
        self._console = Console(shell.ipython)
        self._heap = Heap(library)
        self._wanted = dict(task.cached_parts)
        self._replayed: dict[str, list[object]] = {}
        self._outputs: dict[str, list[dict[str, Any]]] = {}
        """Those of the part that was loaded last, by cell."""

    def note_replayed(self, replayable: ReplayableStatement) -> None:
        """Note what a replayable statement has just bound, as saved values may point into that."""
        if self._wanted:
            self._replayed[replayable.id] = [self._shell.user_ns.get(name) for name in replayable.binds]

    def is_due(self, part: Part, span: CodeSpan) -> bool:
        """Whether a part that is to be loaded begins with this span."""
        return part.id in self._wanted and span is part.code_spans[0]

    def load(self, part: Part) -> None:
        """Do all that the part did, or leave the variables as they are."""
        cached = self._wanted.pop(part.id)
        manifest = next(each for each in self._task.manifests if each.part == part.id)
        assert manifest.traces
        folder, attempt = Path(self._task.notebook).parent, Attempt(Path(cached.folder))
        try:
            is_usable = (
                first_change(manifest.traces, folder) is None
                and not any("widget" in mark for mark in attempt.marks())  # It would be dead.
                and self._hash_order.allows_part(manifest, self._shell.ipython.transform_cell)
            )
            outputs = attempt.outputs(secrets=self._secrets) if is_usable else {}
            values = self._values_of(part, manifest) if is_usable else None
        except Exception:  # Any `__setstate__` of any library may have run.
            values = None
        if values is None:
            self._wanted.clear()
        else:
            self._bind(values, manifest)
            self._bind_unsaved(attempt, manifest)
            renew_outputs(manifest.traces, folder)
            cells = (span.cell for span in part.code_spans if span.has_code)
            self._outputs = {now: outputs.get(old, []) for now, old in zip(cells, cached.cells, strict=False)}
            self.loaded[part.id] = manifest.code_seconds
        if not self._wanted:  # The values are to be freed when a cell drops them.
            self._replayed.clear()
            self._heap = Heap(self._library)

    def show(self, part: Part, span: CodeSpan) -> None:
        """Show the outputs of a loaded part's cell."""
        for output in self._outputs.pop(span.cell, ()):
            self._console.show(output)

    def _values_of(self, part: Part, manifest: Manifest) -> dict[str, object]:
        """The new value of each name that the part bound, or that leads to an object which it changed."""
        task, settings = self._task, self._process.settings
        entries: list[ReplayableStatement | Manifest] = [*task.replayables, *task.manifests]
        state = NamespaceState.of((each for each in entries if each.position <= part.position), {})
        changed = {*manifest.moves, *(split_reference(state.names[name])[0] for name in manifest.updates)}
        names = [name for name in (*manifest.names, *state.leading_to(changed)) if name in state.names]
        names = [name for name in names if state.names[name] != UNSAVED]
        self._heap.begin(state, self._blobs, self._replayed.__getitem__)
        # Imports and loading may depend on the folder, the path or the environment that the part left.
        early = [name for name in names if name.startswith(PROCESS_STATE) and settings.is_early(name)]
        before, current = settings.capture(), dict(settings.current)
        try:
            settings.restore({name: self._heap.load(state.names[name]) for name in early})
            below = (each.imported_above for each in task.parts if each.position > part.position)
            import_quietly((*next(below, ()), *manifest.submodules))
            return {name: self._heap.load(state.names[name]) for name in names}
        except Exception:
            settings.restore({name: before.get(name, Removed) for name in early})
            settings.current = current
            raise

    def _bind(self, values: dict[str, object], manifest: Manifest) -> None:
        variables = self._shell.user_ns
        self._process.settings.restore({n: v for n, v in values.items() if n.startswith(PROCESS_STATE)})
        for name, value in values.items():
            if name.startswith(GENERATOR):
                self._process.generators.put(name, value)
            elif not name.startswith(PROCESS_STATE):
                variables[name] = value
        for name in (name for name, target in manifest.names.items() if target is None):
            variables.pop(name, None)

    def _bind_unsaved(self, attempt: Attempt, manifest: Manifest) -> None:
        """Give each unsaved variable its copy, or remove it. Only `debug` loads a part that has any."""
        variables = self._shell.user_ns
        for name in (name for name, target in manifest.names.items() if target == UNSAVED):
            variables.pop(name, None)
            copy = read_end_value(attempt, manifest, name)
            if copy and not copy.shared:  # Else a change to another variable should show in it.
                with suppress(Exception):
                    variables[name] = pickle.loads(copy.pickled)
