"""One execution of a unit in a worker: its lookup, or the saving of what it did."""

import ast
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kale_ext.model.manifest import GENERATOR
from kale_ext.model.statement_cache import StatementEntry
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces, variable_state
from kale_ext.store.blobs import Blobs
from kale_ext.util.file_state import holds
from kale_ext.worker.nondeterminism.part_watch import PartWatch
from kale_ext.worker.nondeterminism.temporary_names import KEEPS_A_NAME
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.statement_cache.hashing import Deadline
from kale_ext.worker.statement_cache.lookup import ABSENT, Lookup, Site, digest_of_facts
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.results import Result
from kale_ext.worker.statement_cache.surroundings import WatchedSurroundings
from kale_ext.worker.statement_cache.units import Unit

_MAX_OUTPUT_BYTES = 8 << 20


@dataclass(slots=True)
class Workplace(Site):
    """What the executions of one part's units share in a worker."""

    process: ProcessState
    surroundings: WatchedSurroundings
    nondeterminism: PartWatch
    outputs: Outputs
    task: Task


class Execution(Lookup):
    """Make it just before the unit would run. Then `find` a result and `repeat` it, or `watch` and `save`.

    Each of these raises RefusedError, UnpicklableError or TooSlowError for a unit that cannot be cached.
    """

    _place: Workplace

    def __init__(self, unit: Unit, place: Workplace, deadline: Deadline, looks_afresh: bool) -> None:
        if place.nondeterminism.is_measured(unit.cell, unit.line):
            raise RefusedError("measured", "its time is measured, and not only printed")
        if place.outputs.position() is None:
            raise RefusedError("output", "its output is captured or redirected")
        super().__init__(unit, place, deadline, looks_afresh)

    def release(self) -> None:
        super().release()
        self._before: dict[str, object] = {}

    def _is_unsafe(self, entry: StatementEntry) -> bool:
        # A step above a part that runs ahead may yet change the files that the entry has left.
        # So may another trial.
        return bool((self._place.task.hold or self._place.task.claims) and entry.traces.output_files)

    def repeat(self, entry: StatementEntry, result: Result) -> None:
        """Do all that an earlier execution did."""
        place = self._place
        self.put_back(entry, result, place.process.tracer.repeat)
        place.outputs.repeat(place.surroundings.warnings.repeat(result.warnings, result.outputs))

    # Saving

    def watch(self) -> None:
        """Call this last before the unit runs. Afterwards call `traces`, or drop the tracer's window."""
        place = self._place
        self._before = dict(place.variables)
        self._modules = len(sys.modules)
        self._environment = dict(os.environ)  # An import in the unit may set a variable.
        self._position = place.outputs.position()
        self._temporary_names = len(place.nondeterminism.temporary_names.names)
        self._warnings = place.surroundings.warnings.position()
        place.nondeterminism.settle()
        place.process.tracer.windows.open()
        generators = place.process.generators
        self._generators = generators.mark()
        self._unseeded = [name for name in self._generators.states if not generators.is_seeded(name)]

    def traces(self) -> Traces:
        """Stop watching, and return what the unit did outside its process."""
        self._place.nondeterminism.settle()
        self._place.nondeterminism.report_unseen(ast.unparse(self._unit.node), self.inputs.packages)
        patchers = self._snapshot.libraries.patchers
        reached = None if patchers is None else self.inputs.packages | patchers
        return self._place.process.tracer.windows.close(reached)

    def with_key(self, entry: StatementEntry) -> StatementEntry:
        """The entry with what the unit read, so that the next miss can name its cause."""
        inputs = {name: self._keyed(digest) for name, digest in self.inputs.digests.items()}
        return replace(entry, inputs=inputs, surroundings=self._surroundings)

    def save(self, value: object, traces: Traces, entry: StatementEntry, deadline: Deadline) -> set[str]:
        """Complete and add an entry `with_key`. Returns the variables that the unit changed in place."""
        place, inputs = self._place, self.inputs
        imports = list(sys.modules)[self._modules :]
        warnings = place.surroundings.warnings.since(self._warnings)
        depended, generators = self._generator_changes()
        self._check_traces(traces, imports)
        place.surroundings.check_unchanged(self._snapshot, inputs.packages)
        changes = inputs.changes(deadline)
        bound, deleted, unchanged = self._name_changes()
        result = Result(value, bound, deleted, changes, generators, self._outputs(), warnings)
        if value is None and not (bound or deleted or changes or generators) and not traces.output_files:
            raise RefusedError()  # It gives nothing, so it was there to wait for something.
        entry = replace(
            entry,
            generators=depended,
            unchanged=unchanged,
            variables={
                name: self._keyed(variable_state(name, self._environment)) for name in traces.variables
            },
            traces=traces,
            origin=place.moves.origin,
            imports=[name for name in imports if not name.startswith(("kale_ext.", "__"))],
            blobs=place.results.save(result, inputs, deadline),
        )
        blobs = Blobs(list(map(Path, place.task.blobs)))
        if place.nondeterminism.temporary_names.are_in(entry.blobs, blobs, traces, self._temporary_names):
            raise RefusedError("effect", f"it {KEEPS_A_NAME}")
        conditions = digest_of_facts(depended, unchanged, entry.variables, sorted(traces.input_files.items()))
        place.entries.add(self._unit.code, f"{self._key}-{conditions}", entry)
        return inputs.changed_variables

    def _check_traces(self, traces: Traces, imports: list[str]) -> None:
        if traces.uncacheable_reason:
            raise RefusedError("effect", f"it {traces.uncacheable_reason}")
        if traces.edited_files:
            raise RefusedError("effect", f"it appends to {traces.edited_files[0]}, or changes it in place")
        if own := next(filter(self._place.process.imports.is_own, imports), None):
            raise RefusedError("import", f"it imports your module {own}")
        for path, state in traces.input_files.items():
            # It may have waited for the file, which it would have to do again.
            if path not in traces.output_files and not holds(state, self._place.folder / path):
                raise RefusedError("file", f"{path} changed while it ran")

    def _generator_changes(self) -> tuple[dict[str, str], dict[str, tuple[object, bool]]]:
        """The digest of each generator's state that mattered, and the states that the unit left."""
        generators, mark = self._place.process.generators, self._generators
        depended, left = {}, {}
        for name, state in generators.states().items():
            if name in mark.seeded:
                left[name] = state, True
            elif name in mark.states and (state != mark.states[name] or name in mark.decided):
                if name in self._unseeded and state == mark.states[name]:
                    continue  # It was put aside and put back. A draw from it would be in the traces.
                if name in self._unseeded:
                    library = name[len(GENERATOR) :]
                    raise RefusedError("unseeded", f"it draws random numbers from {library} without a seed")
                depended[name], left[name] = digest_of_facts(mark.states[name]), (state, False)
        return depended, left

    def _name_changes(self) -> tuple[dict[str, object], list[str], dict[str, str]]:
        """The globals that the unit bound, those that it deleted, and the digests for `entry.unchanged`."""
        before, now = self._before, self._place.variables
        bound = {name: value for name, value in now.items() if before.get(name, ABSENT) is not value}
        bound.pop("__warningregistry__", None)
        deleted = [name for name in before if name not in now]
        unchanged = {}
        # To bind a name to the value that it has leaves no sign. With another value before, it would.
        for name in self._unit.binds - self.inputs.digests.keys() - bound.keys() - set(deleted):
            unchanged[name] = self._describe(now.get(name, ABSENT))
        return bound, deleted, unchanged

    def _outputs(self) -> list[Any]:
        start, end = self._position, self._place.outputs.position()
        if not start or not end or sum(end.values()) - sum(start.values()) > _MAX_OUTPUT_BYTES:
            raise RefusedError("output", "its output is very long, or is redirected")
        outputs = self._place.outputs.since(start, end)
        for mark in (each for each in outputs if isinstance(each, dict)):
            if "widget" in mark or mark.get("output", {}).get("output_type") in ("execute_result", "error"):
                raise RefusedError("output", "it shows a widget, a result or an error")
        return outputs
