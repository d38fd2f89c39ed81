"""The values that this process has: which of them a part takes, which it changes, and when they are freed."""

import math
from collections.abc import Callable, Iterable

from kale_ext.model.manifest import Manifest, Move, is_variable, reference, split_reference
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.worker.serialization.graphs import Graph, GraphSerializer
from kale_ext.worker.serialization.idle_handles import is_idle_handle
from kale_ext.worker.serialization.large_values import LargeValues
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import has_identity
from kale_ext.worker.serialization.saving_budget import SavingBudget
from kale_ext.worker.serialization.saving_cost import TooCostlyError, estimate
from kale_ext.worker.serialization.segment_reader import MissingInputError as MissingInputError
from kale_ext.worker.serialization.segment_reader import SegmentReader
from kale_ext.worker.serialization.segment_table import LoadedSegment, SegmentTable
from kale_ext.worker.serialization.segment_writer import SegmentWriter


class Heap:
    """The loaded segments, and what the current part does to them.

    For each part: `begin`, `load` its inputs, `take_fingerprints`, run it, `end_code`, ask what has
    `changed`, `save`.
    """

    def __init__(
        self, library: LibraryObjects, owner_of: Callable[[list[object]], str | None] = lambda objects: None
    ) -> None:
        """`owner_of` names a library that has one of the given objects. Those cannot be saved."""
        self.watches_everything = False
        """Whether the current part may change any loaded value, and not only those that it was given."""
        self.budget = SavingBudget()
        self._table = SegmentTable()
        self.large_values = LargeValues(self._table)
        self._owner_of = owner_of
        self._released: dict[str, str] = {}
        """The stamps of the segments that the current part took, and that are no longer watched."""
        self._loaded, self._located = self._table.loaded, self._table.located
        self._graphs = GraphSerializer(library, self._located)
        self._used: dict[str, LoadedSegment] = {}
        self._retired: list[LoadedSegment] = []
        """Outdated unpicklable values. Freeing one could run a clean-up that a later step suffers from."""
        self.begin(NamespaceState(), Blobs([]), lambda replayable: [])

    def begin(
        self,
        state: NamespaceState,
        blobs: Blobs,
        replay: Callable[[str], list[object]],
        has_failed: bool = False,
    ) -> set[int]:
        """Start a part. What this process has from earlier parts stays, unless it has changed elsewhere.

        `replay` runs a replayable statement, given its id, and returns the values that it binds. If the last
        part `has_failed`, what it may have changed goes too. Returns the ids of the objects that have gone.
        """
        self._state = state
        self._reader = SegmentReader(self._table, self._graphs, state, blobs, replay, self._mark_used)
        spoilt = [
            key for key, loaded in self._used.items() if has_failed and not self._leads_to_unpicklable(loaded)
        ]
        self._used, self._released, self.watches_everything = {}, {}, False
        outdated = {key for key, loaded in self._loaded.items() if state.stamp(key) != loaded.stamp}
        pinned = {key for loaded in self._loaded.values() if loaded.unpicklable for key in loaded.needs}
        outdated.update(key for key in spoilt if key in self._loaded and key not in pinned)
        gone = self._table.forget(self._table.with_dependents(outdated)) if outdated else []
        self._retired += (loaded for loaded in gone if loaded.unpicklable)
        self.large_values.begin(state)
        return {id(value) for loaded in gone for value in loaded.located_objects if has_identity(value)}

    def _leads_to_unpicklable(self, loaded: LoadedSegment) -> bool:
        inner = (self._loaded[key] for key in loaded.needs if key in self._loaded and not loaded.too_large)
        return loaded.unpicklable or any(map(self._leads_to_unpicklable, inner))

    def preload(self, replayable: str) -> list[object]:
        """Run a replayable statement once, and return its values. The part does not take them."""
        used = dict(self._used)
        loaded = self._reader.segment(replayable)
        self._used = used
        return loaded.objects

    def load(self, target: str) -> object:
        """The object that a reference names. Raises MissingInputError, whose name the caller fills in."""
        return self._reader.locate(split_reference(target))

    def _mark_used(self, loaded: LoadedSegment) -> None:
        """Note that the current part can reach this segment, and so all that it points into."""
        pending = [loaded]
        while pending:
            current = pending.pop()
            if current.id not in self._used:
                self._used[current.id] = current
                pending += (self._loaded[key] for key in current.needs if key in self._loaded)

    def packages_in(self, segments: Iterable[str]) -> set[str]:
        """The packages that the objects of these loaded segments come from."""
        return {package for key in segments if key in self._loaded for package in self._loaded[key].packages}

    def reference_to(self, value: object) -> str | None:
        """The reference by which `load` finds a value; None if the value is in no segment."""
        location = self._located.get(id(value))
        return reference(*location) if location else None

    @property
    def may_reach_anything(self) -> bool:
        """Whether the current part may change any loaded value. Native code may point to any."""
        return self.watches_everything or any(loaded.unpicklable for loaded in self._used.values())

    def update_dict(
        self, key: str, items: dict[object, object], saved: tuple[str, str] | None = None
    ) -> object:
        """Put items into a segment's dict, and return that. None if it is not loaded.

        `saved` is the segment in which the items were saved, and the stamp that the dict has with them.
        """
        if (loaded := self._loaded.get(key)) is None:
            return None
        loaded.objects[0].update(items)  # type: ignore[attr-defined]
        if saved:
            loaded.needs.add(saved[0])
            loaded.stamp, loaded.fingerprint = saved[1], None
        return loaded.objects[0]

    # Freeing

    def let_go_inside_unpicklable(self, named: Iterable[object]) -> None:
        """Let go of the inner objects of the unpicklable values that the current part uses.

        Such a value counts as changed whatever happens, so only what has a name or is pointed to must be
        followed. The rest is freed when the part drops it: a file in a dict is then closed, as in a kernel.
        """
        unpicklable = [loaded for loaded in self._used.values() if loaded.unpicklable]
        if not unpicklable:
            return
        needed = {self._located.get(id(value)) for value in named}
        needed.update(pointer for loaded in self._loaded.values() for pointer in loaded.pointers)
        for loaded in unpicklable:
            for number, value in enumerate(loaded.objects[1:], 1):
                if value is not None and (loaded.id, number) not in needed:
                    if self._located.get(id(value)) == (loaded.id, number):
                        del self._located[id(value)]
                    loaded.objects[number] = None

    def keep_only(self, reachable: set[str]) -> None:
        """Let go of the values that no name will lead to, so that they are freed as in a kernel.

        One that the current part was given counts as changed, since the part's use of it is not watched.
        """
        keys = [
            key
            for key, loaded in self._loaded.items()
            if key not in reachable
            and self._state.segments[key].part
            and (loaded.too_large or has_identity(loaded.objects[0]))
        ]
        for key in self._table.with_dependents(keys, with_large=False):
            (loaded,) = self._table.forget([key])
            if self._used.pop(key, None):
                self._released[key] = loaded.stamp
                self.large_values.take([loaded])
                for holder in [
                    each for each in self._loaded.values() if each.too_large and key in each.needs
                ]:
                    holder.is_unwatched = True

    def release(self) -> None:
        """Let go of all objects, so that they can be freed."""
        self._loaded.clear()
        self._used.clear()
        self._retired.clear()

    # Finding changes

    def take_fingerprints(self) -> set[str]:
        """Note how the loaded values stand. Returns the globals that their functions refer to."""
        for loaded in self._watched():
            if loaded.fingerprint is None and not loaded.unpicklable and (graph := self._fingerprint(loaded)):
                loaded.fingerprint = graph.fingerprint
                loaded.names = graph.names
                loaded.opaque = graph.opaque
                loaded.pointers = graph.pointers
                loaded.packages = graph.packages
        self._graphs.just_mapped.clear()
        names = {name for loaded in self._used.values() for name in loaded.names}
        return names.union(self.large_values.rebound_globals(self._used))

    def _watched(self) -> list[LoadedSegment]:
        """The segments that the current part could change."""
        if self.may_reach_anything:
            return [
                loaded
                for loaded in self._loaded.values()
                if loaded.id in self._used
                or not (loaded.unpicklable or (loaded.too_large and not self.watches_everything))
            ]
        return list(self._used.values())

    def _fingerprint(self, loaded: LoadedSegment, is_first: bool = True) -> Graph | None:
        """A pass over a segment. None if that costs more than the budget allows.

        The first pass is always made. It costs less than loading did, and tells what code the value holds.
        """
        if loaded.too_large:
            return None
        roots = [loaded.objects[number] for number in sorted(loaded.entry_points)]
        limit = math.inf if is_first else self.budget.to_fingerprint()
        seconds = 0.0 if limit == math.inf else self._table.cost_of(roots, loaded.id).to_fingerprint
        if seconds > limit:
            return None
        self.budget.spend(seconds)
        try:
            return self._graphs.fingerprint(roots, loaded.id, limit)
        except TooCostlyError:
            return None

    def end_code(self, manifest: Manifest, is_irreplaceable: bool) -> None:
        """Take note that the part's code has run, and whether its values could never be made again."""
        self.large_values.take(self._used.values())
        self.budget.end_code(manifest.code_seconds, *self.large_values.end_code(manifest, is_irreplaceable))

    def changed(self, threads_ran: bool) -> list[str]:
        """The segments that changed, with those that point into them.

        One that is unpicklable or too large always counts, as nobody can tell. With `threads_ran`, so does
        every mutable one that the part used: a thread may have changed it before its fingerprint was taken.
        """
        self._graphs.just_mapped.clear()
        changed = [loaded.id for loaded in self._watched() if self._has_changed(loaded, threads_ran)]
        changed += (key for key, loaded in self._loaded.items() if loaded.is_unwatched)
        return self._table.with_dependents(changed)

    def changed_variable(self, threads_ran: bool) -> str:
        """The name of a loaded value that the current part may have changed. Empty if there is none."""
        self._graphs.just_mapped.clear()
        for loaded in self._watched():
            is_at_risk = is_variable(loaded.name) and not is_idle_handle(loaded.objects[0])
            if is_at_risk and self._has_changed(loaded, threads_ran):
                return loaded.name
        return ""

    def _has_changed(self, loaded: LoadedSegment, threads_ran: bool) -> bool:
        if loaded.unpicklable or (
            threads_ran and loaded.id in self._used and has_identity(loaded.objects[0])
        ):
            return True
        was_assumed = self.budget.rules and loaded.id in (self.budget.rules.left_unsaved or ())
        if not was_assumed and (graph := self._fingerprint(loaded, is_first=False)):
            return graph.fingerprint != loaded.fingerprint
        loaded.is_unwatched = loaded.can_change
        return loaded.is_unwatched

    def taken_by_libraries(self) -> list[str]:
        """The segments that the part used and of which a library now has an object, with their dependents."""
        return self._table.with_dependents(
            key for key, loaded in self._used.items() if self._owner_of(loaded.located_objects)
        )

    # Saving

    def save(
        self, values: dict[str, object], changed: list[str], wanted: set[str], manifest: Manifest
    ) -> None:
        """Save `values` by name, and those of the `changed` segments that are `wanted` later."""
        self.large_values.take(self._loaded[key] for key in changed)
        names = self.budget.rules.kept if self.budget.rules else ()
        kept = {*names, *self._state.reach(set(names) - manifest.names.keys(), for_loading=True)}
        writer = SegmentWriter(
            self._table,
            self._graphs,
            self._reader.blobs,
            self.budget,
            self._owner_of,
            self._is_pointed_into,
            manifest,
        )
        writer.save(values, changed, wanted, kept)
        manifest.read_segments |= self._released
        manifest.moves |= dict.fromkeys(self._released, Move(manifest.part, None))

    def seconds_to_copy(self, value: object) -> float:
        """An estimate of the time that pickling all of a value takes."""
        return estimate([value], lambda each: False, set()).to_save

    def segments_shared_with(self, value: object) -> list[str]:
        """The loaded segments with which an unsaved value may share an object that can change."""
        if not has_identity(value) and not isinstance(value, tuple | frozenset):
            return []
        graph = self._graphs.fingerprint([value], "")
        if self._owner_of(graph.objects):
            raise ValueError("a library has it too, and may change it")
        shared = graph.needs.union(*(self._graphs.trace(each).needs for each in (value, *graph.opaque)))
        if location := self._located.get(id(value)):
            shared.add(location[0])
        return sorted(shared.union(key for key, each in self._loaded.items() if each.too_large))

    def _is_pointed_into(self, key: str) -> bool:
        """Whether any name leads to more of a segment than its root."""
        state = self._state
        holders = (at for name, at in state.names.items() if key in state.reach([name], for_loading=True))
        try:
            return any(self._reader.follow_moves(split_reference(at)) != (key, 0) for at in holders)
        except (MissingInputError, MissingBlobError):
            return True
