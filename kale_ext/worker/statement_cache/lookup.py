"""The key of a unit that is about to run, and the earlier result that the key finds."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kale_ext.model.changes import first_change
from kale_ext.model.manifest import GENERATOR, PROCESS_STATE, describe
from kale_ext.model.plan import Part
from kale_ext.model.statement_cache import StatementEntry
from kale_ext.model.traces import EVERY_VARIABLE, TODAY, Traces, variable_state
from kale_ext.store.blobs import digest_of
from kale_ext.store.statement_entries import StatementEntries
from kale_ext.worker.inputs import import_quietly
from kale_ext.worker.process_state.state import StateWatch
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.statement_cache.clean_ups import refuse_clean_ups
from kale_ext.worker.statement_cache.hashing import Deadline
from kale_ext.worker.statement_cache.in_place import fill
from kale_ext.worker.statement_cache.inputs import Inputs
from kale_ext.worker.statement_cache.moves import StatementMoves
from kale_ext.worker.statement_cache.refusal import RefusedError
from kale_ext.worker.statement_cache.results import Result, Results
from kale_ext.worker.statement_cache.surroundings import Surroundings
from kale_ext.worker.statement_cache.units import Unit

ABSENT = object()
"""Stands for the value of a name that is not bound."""


@dataclass(slots=True)
class Site:
    """What the lookups of one part's units share."""

    folder: Path
    """The notebook's."""
    variables: dict[str, Any]
    library: LibraryObjects
    process: StateWatch
    surroundings: Surroundings
    part: Part
    entries: StatementEntries
    results: Results
    run: str
    key: dict[str, str]
    """The aspects of the key that are the same for all the part's units."""
    digest_key: str
    moves: StatementMoves

    def new_inputs(self, deadline: Deadline) -> Inputs:
        return Inputs(self.variables, self.library, self.process.imports.is_own, str(self.folder), deadline)


class Lookup:
    """Make it just before the unit would run. Then `find` a result, `put_back` that, and `release` it.

    Making it raises RefusedError, UnpicklableError or TooSlowError for a unit that cannot be cached.
    """

    def __init__(self, unit: Unit, place: Site, deadline: Deadline, looks_afresh: bool) -> None:
        self._unit = unit
        self._place = place
        if "get_ipython" in unit.reads:
            raise RefusedError()  # A magic may do anything. The code of `%time` has units of its own.
        self.inputs = inputs = place.new_inputs(deadline)
        try:
            inputs.words |= unit.words
            inputs.strings += unit.strings
            inputs.add_variables(unit.reads, unit.selections)
            refuse_clean_ups(unit.binds - unit.reads, place.variables)
            inputs.add_imports(sorted(unit.imports))
            place.surroundings.add_contexts(inputs, unit.contexts)
            self._snapshot = place.surroundings.take(inputs, place.part.sets_natively, looks_afresh)
        except BaseException:
            inputs.release()
            raise

    def release(self) -> None:
        """Let go of the notebook's objects."""
        self.inputs.release()

    @cached_property
    def _surroundings(self) -> dict[str, str]:
        hashed = self._place.new_inputs(Deadline(1.0))
        try:
            kept = self.inputs.words.intersection(self._place.part.clocks.kept_definitions)
            clocks = {"clocks": digest_of_facts(sorted(kept))}
            digests = self._place.surroundings.digests(self._snapshot, hashed)
            return self._place.key | clocks | {name: self._keyed(each) for name, each in digests.items()}
        finally:
            hashed.release()

    @cached_property
    def _key(self) -> str:
        return self._keyed(sorted(self.inputs.digests.items()), sorted(self._surroundings.items()))

    def _keyed(self, *facts: object) -> str:
        """A digest of what may be a secret."""
        return digest_of_facts(self._place.digest_key, *facts)

    def find(self, accepts: Callable[[StatementEntry], bool]) -> tuple[StatementEntry, Result] | RefusedError:
        """An earlier execution's entry and result, or why none will do."""
        place, miss = self._place, None
        for name, stored in place.entries.of(self._unit.code, self._key):
            entry = place.moves.adapted(stored, self.inputs.words | self.inputs.digests.keys())
            if isinstance(entry, RefusedError):
                miss = entry
                continue
            if self._is_unsafe(entry) or not accepts(entry) or (miss := self._why_outdated(entry)):
                continue
            try:
                result = place.results.load(entry.blobs, self.inputs)
            except Exception:  # Any `__setstate__` of any library may have run.
                miss = RefusedError("values-lost", "its saved result cannot be loaded")
                continue
            place.entries.mark_used(self._unit.code, name)
            self._found = name
            return entry, result
        return miss or self._why_new_key()

    def _is_unsafe(self, entry: StatementEntry) -> bool:
        """Whether an entry must not be used although it may be up to date."""
        return False

    def _why_outdated(self, entry: StatementEntry) -> RefusedError | None:
        states = self._place.process.generators.states()
        for name, digest in entry.generators.items():
            if digest_of_facts(states.get(name)) != digest:
                return RefusedError("input", f"the random generator of {name[len(GENERATOR) :]} has moved on")
        for name, digest in entry.unchanged.items():
            if self._describe(self._place.variables.get(name, ABSENT)) != digest:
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
            for name, digest in self.inputs.digests.items():
                if latest.inputs.get(name) != self._keyed(digest) and not name.startswith("("):
                    quoted = f"'{name}'" if name.isidentifier() else name
                    return RefusedError("input", f"its input {quoted} changed")
            for name in {**latest.surroundings, **self._surroundings}:
                if latest.surroundings.get(name) != self._surroundings.get(name):
                    what = describe(name) if name.startswith(PROCESS_STATE) else "a library or its process"
                    return RefusedError("setting", f"{what} changed")
        return RefusedError()

    def put_back(self, entry: StatementEntry, result: Result, repeat_files: Callable[[Traces], None]) -> None:
        """Do all that an earlier execution did, but for showing its outputs."""
        place = self._place
        import_quietly(name for name in entry.imports if name not in sys.modules)
        repeat_files(entry.traces)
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

    def _describe(self, value: object) -> str:
        return "absent" if value is ABSENT else self._keyed(self.inputs.describe(value))


def digest_of_facts(*facts: object) -> str:
    """A short hash of plain values."""
    return digest_of(repr(facts).encode(errors="replace"))[:16]
