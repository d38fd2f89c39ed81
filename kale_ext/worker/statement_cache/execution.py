"""One execution of a unit: its key, its lookup, and the saving of what it did."""

import ast
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kale_ext.model.changes import first_change
from kale_ext.model.manifest import GENERATOR, PROCESS_STATE, describe
from kale_ext.model.statement_cache import StatementEntry
from kale_ext.model.task import Task
from kale_ext.model.traces import EVERY_VARIABLE, TODAY, Traces, variable_state
from kale_ext.store.blobs import Blobs, digest_of
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.util.file_state import holds
from kale_ext.worker.inputs import import_quietly
from kale_ext.worker.nondeterminism.part_watch import PartWatch
from kale_ext.worker.nondeterminism.temporary_names import KEEPS_A_NAME
from kale_ext.worker.outputs import Outputs
from kale_ext.worker.process_state.state import ProcessState
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.statement_cache.clean_ups import refuse_clean_ups
from kale_ext.worker.statement_cache.hashing import Deadline
from kale_ext.worker.statement_cache.in_place import fill
from kale_ext.worker.statement_cache.inputs import Inputs
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.results import Result, Results
from kale_ext.worker.statement_cache.surroundings import Surroundings
from kale_ext.worker.statement_cache.units import Unit

_MAX_OUTPUT_BYTES = 8 << 20
_ABSENT = object()


@dataclass(slots=True)
class Workplace:
    """What the executions of one part's units share."""

    folder: Path
    """The notebook's."""
    variables: dict[str, Any]
    library: LibraryObjects
    process: ProcessState
    nondeterminism: PartWatch
    surroundings: Surroundings
    outputs: Outputs
    task: Task
    entries: StatementEntries
    results: Results
    run: str
    key: dict[str, str]
    """The aspects of the key that are the same for all the part's units."""

    def new_inputs(self, deadline: Deadline) -> Inputs:
        return Inputs(self.variables, self.library, self.process.imports.is_own, deadline)


class Execution:
    """Make it just before the unit would run. Then `find` a result and `repeat` it, or `watch` and `save`.

    Each of these raises RefusedError, UnpicklableError or TooSlowError for a unit that cannot be cached.
    """

    def __init__(self, unit: Unit, place: Workplace, deadline: Deadline, looks_afresh: bool) -> None:
        self._unit = unit
        self._place = place
        if place.nondeterminism.is_measured(unit.cell, unit.line):
            raise RefusedError("measured", "its time is measured, and not only printed")
        if "get_ipython" in unit.reads:
            raise RefusedError()  # A magic may do anything. The code of `%time` has units of its own.
        if place.outputs.position() is None:
            raise RefusedError("output", "its output is captured or redirected")
        self._inputs = inputs = place.new_inputs(deadline)
        try:
            inputs.words |= unit.words
            inputs.strings += unit.strings
            inputs.add_variables(unit.reads, unit.selections)
            refuse_clean_ups(unit.binds - unit.reads, place.variables)
            inputs.add_imports(sorted(unit.imports))
            place.surroundings.add_contexts(inputs, unit.contexts)
            self._snapshot = place.surroundings.take(inputs, place.task.part.sets_natively, looks_afresh)
        except BaseException:
            inputs.release()
            raise

    def release(self) -> None:
        """Let go of the notebook's objects."""
        self._inputs.release()
        self._before: dict[str, object] = {}

    @cached_property
    def _surroundings(self) -> dict[str, str]:
        hashed = self._place.new_inputs(Deadline(1.0))
        try:
            kept = self._inputs.words.intersection(self._place.task.part.clocks.kept_definitions)
            clocks = {"clocks": _digest(sorted(kept))}
            digests = self._place.surroundings.digests(self._snapshot, hashed)
            return self._place.key | clocks | {name: self._keyed(each) for name, each in digests.items()}
        finally:
            hashed.release()

    @cached_property
    def _key(self) -> str:
        return self._keyed(sorted(self._inputs.digests.items()), sorted(self._surroundings.items()))

    def _keyed(self, *facts: object) -> str:
        """A digest of what may be a secret."""
        return _digest(self._place.task.digest_key, *facts)

    # Reuse

    def find(self, accepts: Callable[[StatementEntry], bool]) -> tuple[StatementEntry, Result] | RefusedError:
        """An earlier execution's entry and result, or why none will do."""
        place, miss = self._place, None
        for name, entry in place.entries.of(self._unit.code, self._key):
            # A step above a part that runs ahead may yet change the files that the entry has left.
            # So may another trial.
            is_unsafe = (place.task.hold or place.task.claims) and entry.traces.output_files
            if is_unsafe or not accepts(entry) or (miss := self._why_outdated(entry)):
                continue
            try:
                result = place.results.load(entry.blobs, self._inputs)
            except Exception:  # Any `__setstate__` of any library may have run.
                miss = RefusedError("values-lost", "its saved result cannot be loaded")
                continue
            place.entries.mark_used(self._unit.code, name)
            self._found = name
            return entry, result
        return miss or self._why_new_key()

    def _why_outdated(self, entry: StatementEntry) -> RefusedError | None:
        states = self._place.process.generators.states()
        for name, digest in entry.generators.items():
            if _digest(states.get(name)) != digest:
                return RefusedError("input", f"the random generator of {name[len(GENERATOR) :]} has moved on")
        for name, digest in entry.unchanged.items():
            if self._describe(self._place.variables.get(name, _ABSENT)) != digest:
                return RefusedError("input", f"its input '{name}' changed")
        for name, digest in entry.variables.items():
            if self._keyed(variable_state(name, os.environ)) != digest:
                what = {TODAY: "date", EVERY_VARIABLE: "environment"}.get(
                    name, f"environment variable {name}"
                )
                return RefusedError("environment", f"the {what} changed")
        change = first_change(entry.traces, self._place.folder)
        return RefusedError(change.code, change.reason) if change else None

    def _why_new_key(self) -> RefusedError:
        latest = self._place.entries.latest(self._unit.code)
        if latest and latest.inputs and latest.run != self._place.run:
            for name, digest in self._inputs.digests.items():
                if latest.inputs.get(name) != self._keyed(digest) and not name.startswith("("):
                    quoted = f"'{name}'" if name.isidentifier() else name
                    return RefusedError("input", f"its input {quoted} changed")
            for name in {**latest.surroundings, **self._surroundings}:
                if latest.surroundings.get(name) != self._surroundings.get(name):
                    what = describe(name) if name.startswith(PROCESS_STATE) else "a library or its process"
                    return RefusedError("setting", f"{what} changed")
        return RefusedError()

    def repeat(self, entry: StatementEntry, result: Result) -> None:
        """Do all that an earlier execution did."""
        place = self._place
        import_quietly(name for name in entry.imports if name not in sys.modules)
        place.process.tracer.repeat(entry.traces)
        try:
            for value, saved in result.changes:
                fill(value, saved)
        except Exception as error:
            place.entries.remove(self._unit.code, self._found)
            raise RuntimeError(
                "The cached result of this statement could not be put back, and has been removed. Run again."
            ) from error
        for name in result.deleted:
            place.variables.pop(name, None)
        place.variables.update(result.bound)
        for name, (state, is_seeded) in result.generators.items():
            place.process.generators.put(name, state, is_seeded)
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
        self._place.nondeterminism.report_unseen(ast.unparse(self._unit.node), self._inputs.packages)
        patchers = self._snapshot.libraries.patchers
        reached = None if patchers is None else self._inputs.packages | patchers
        return self._place.process.tracer.windows.close(reached)

    def with_key(self, entry: StatementEntry) -> StatementEntry:
        """The entry with what the unit read, so that the next miss can name its cause."""
        inputs = {name: self._keyed(digest) for name, digest in self._inputs.digests.items()}
        return replace(entry, inputs=inputs, surroundings=self._surroundings)

    def save(self, value: object, traces: Traces, entry: StatementEntry, deadline: Deadline) -> set[str]:
        """Complete and add an entry `with_key`. Returns the variables that the unit changed in place."""
        place, inputs = self._place, self._inputs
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
            imports=[name for name in imports if not name.startswith(("kale_ext.", "__"))],
            blobs=place.results.save(result, inputs, deadline),
        )
        blobs = Blobs(list(map(Path, place.task.blobs)))
        if place.nondeterminism.temporary_names.are_in(entry.blobs, blobs, traces, self._temporary_names):
            raise RefusedError("effect", f"it {KEEPS_A_NAME}")
        conditions = _digest(depended, unchanged, entry.variables, sorted(traces.input_files.items()))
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
                depended[name], left[name] = _digest(mark.states[name]), (state, False)
        return depended, left

    def _name_changes(self) -> tuple[dict[str, object], list[str], dict[str, str]]:
        """The globals that the unit bound, those that it deleted, and the digests for `entry.unchanged`."""
        before, now = self._before, self._place.variables
        bound = {name: value for name, value in now.items() if before.get(name, _ABSENT) is not value}
        bound.pop("__warningregistry__", None)
        deleted = [name for name in before if name not in now]
        unchanged = {}
        # To bind a name to the value that it has leaves no sign. With another value before, it would.
        for name in self._unit.binds - self._inputs.digests.keys() - bound.keys() - set(deleted):
            unchanged[name] = self._describe(now.get(name, _ABSENT))
        return bound, deleted, unchanged

    def _describe(self, value: object) -> str:
        return "absent" if value is _ABSENT else self._keyed(self._inputs.describe(value))

    def _outputs(self) -> list[Any]:
        start, end = self._position, self._place.outputs.position()
        if not start or not end or sum(end.values()) - sum(start.values()) > _MAX_OUTPUT_BYTES:
            raise RefusedError("output", "its output is very long, or is redirected")
        outputs = self._place.outputs.since(start, end)
        for mark in (each for each in outputs if isinstance(each, dict)):
            if "widget" in mark or mark.get("output", {}).get("output_type") in ("execute_result", "error"):
                raise RefusedError("output", "it shows a widget, a result or an error")
        return outputs


def _digest(*facts: object) -> str:
    return digest_of(repr(facts).encode(errors="replace"))[:16]
