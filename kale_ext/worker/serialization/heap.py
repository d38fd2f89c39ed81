"""The segments that are loaded in this process: loading them, and saving what is new or changed."""

import sys
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import FunctionType

from kale_ext.model.manifest import (
    Manifest,
    MissingInput,
    Move,
    Segment,
    describe,
    reference,
    split_reference,
)
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.store.blobs import Blobs, MissingBlobError, digest_of
from kale_ext.worker.serialization.graphs import Graph, GraphSerializer
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import Location, has_identity
from kale_ext.worker.serialization.stdlib import UnpicklableError

_CODE = (type, FunctionType)
"""What a library that saves a model its own way does not copy, but finds again by name."""


class MissingInputError(Exception):
    """A part needs a value that this process cannot get."""

    def __init__(self, missing_input: MissingInput) -> None:
        self.missing_input = missing_input


@dataclass(eq=False, slots=True)
class _LoadedSegment:
    """A segment whose objects are in memory. `Graph` explains the fields that both have."""

    id: str
    name: str
    stamp: str
    """Its version, as `NamespaceState.stamp` gives it."""
    objects: list[object]
    needs: set[str]
    names: set[str] = field(default_factory=set)
    unpicklable: bool = False
    """If so, it exists in this process only."""
    opaque: list[object] = field(default_factory=list)
    pointers: set[Location] = field(default_factory=set)
    entry_points: set[int] = field(default_factory=lambda: {0})
    """The numbers of the objects that something outside the segment points to."""
    fingerprint: bytes | None = None
    """How it stood before the current part ran."""
    packages: set[str] = field(default_factory=set)


class Heap:
    """The loaded segments, and the segment in which each object lives.

    For each part: `begin`, `load` its inputs, `take_fingerprints`, run it, ask what has `changed`, `save`.
    """

    def __init__(
        self, library: LibraryObjects, owner_of: Callable[[list[object]], str | None] = lambda objects: None
    ) -> None:
        """`owner_of` names a library that has one of the given objects. Those cannot be saved."""
        self.watches_everything = False
        """Whether the current part may change any loaded value, and not only those that it was given."""
        self._owner_of = owner_of
        self._released: dict[str, str] = {}
        """The stamps of the segments that the current part took, and that are no longer watched."""
        self._loaded: dict[str, _LoadedSegment] = {}
        self._located: dict[int, Location] = {}
        self._graphs = GraphSerializer(library, self._located)
        self._used: dict[str, _LoadedSegment] = {}
        self._move_tables: dict[str, array[int]] = {}
        self._retired: list[_LoadedSegment] = []
        """Outdated unpicklable values. Freeing one could run a clean-up that a later step suffers from."""
        self._state = NamespaceState()
        self._blobs = Blobs([])
        self._replay: Callable[[str], list[object]] = lambda replayable: []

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
        self._blobs = blobs
        self._replay = replay
        spoilt = [
            key for key, loaded in self._used.items() if has_failed and not self._leads_to_unpicklable(loaded)
        ]
        self._used, self._released, self.watches_everything = {}, {}, False
        outdated = {key for key, loaded in self._loaded.items() if state.stamp(key) != loaded.stamp}
        pinned = {key for loaded in self._loaded.values() if loaded.unpicklable for key in loaded.needs}
        outdated.update(key for key in spoilt if key in self._loaded and key not in pinned)
        gone = self._forget(self._with_dependents(outdated)) if outdated else []
        self._retired += (loaded for loaded in gone if loaded.unpicklable)
        return {id(value) for loaded in gone for value in loaded.objects if has_identity(value)}

    def _leads_to_unpicklable(self, loaded: _LoadedSegment) -> bool:
        inner = (self._loaded[key] for key in loaded.needs if key in self._loaded)
        return loaded.unpicklable or any(map(self._leads_to_unpicklable, inner))

    def preload(self, replayable: str) -> list[object]:
        """Run a replayable statement once, and return its values. The part does not take them."""
        used = dict(self._used)
        loaded = self._loaded.get(replayable) or self._open(replayable)
        self._used = used
        return loaded.objects

    def packages_in(self, segments: Iterable[str]) -> set[str]:
        """The packages that the objects of these loaded segments come from."""
        return {package for key in segments if key in self._loaded for package in self._loaded[key].packages}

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
        """Let go of the saved values that no name will lead to, so that they are freed as in a kernel.

        One that the current part was given counts as changed, since the part's use of it is not watched.
        """
        keys = [
            key
            for key, loaded in self._loaded.items()
            if key not in reachable and self._state.segments[key].part and has_identity(loaded.objects[0])
        ]
        for key in self._with_dependents(keys) if keys else []:
            (loaded,) = self._forget([key])
            if self._used.pop(key, None):
                self._released[key] = loaded.stamp

    def load(self, target: str) -> object:
        """The object that a reference names. Raises MissingInputError, whose name the caller fills in."""
        return self._locate(split_reference(target))

    def _locate(self, location: Location, needs: set[str] | None = None) -> object:
        """The object at a location, after any moves. The segment where it is found is added to `needs`."""
        key, number = location
        while move := self._state.moves.get(key):
            if move.table is None:
                raise MissingInputError(MissingInput("name", "", move.part))
            if key not in self._move_tables:
                with _saved_by(move.part):
                    self._move_tables[key] = array("i", self._blobs.read(move.table))
            place, number = self._move_tables[key][2 * number : 2 * number + 2]
            key = move.into[place]
        loaded = self._loaded.get(key) or self._open(key)
        if number not in loaded.entry_points:
            loaded.entry_points.add(number)
            loaded.fingerprint = None
        if needs is not None:
            needs.add(key)
        self._mark_used(loaded)
        return loaded.objects[number]

    def _mark_used(self, loaded: _LoadedSegment) -> None:
        """Note that the current part can reach this segment, and so all that it points into."""
        pending = [loaded]
        while pending:
            current = pending.pop()
            if current.id not in self._used:
                self._used[current.id] = current
                pending += (self._loaded[key] for key in current.needs)

    def _open(self, key: str) -> _LoadedSegment:
        """Load a segment from its blobs, or by replaying its statement if it has none."""
        segment = self._state.segments[key]
        if segment.unpicklable_reason:
            raise MissingInputError(MissingInput("together", "", segment.part, segment.unpicklable_reason))
        if not segment.blobs:
            graph = self._graphs.enumerate(self._replay(key), key)
            return self._add(_LoadedSegment(key, segment.name, segment.digest, graph.objects, graph.needs))
        needs: set[str] = set()
        try:
            with _saved_by(segment.part):
                objects = self._graphs.read(
                    segment.blobs, self._blobs, lambda inner: self._locate(inner, needs)
                )
            if _type_name(objects[0]) != segment.type:
                raise TypeError(f"it came back as a {_type_name(objects[0])}")
        except (MissingInputError, MissingBlobError, MemoryError):
            raise
        except Exception as error:  # Any `__setstate__` of any library may have run.
            detail = f"a {segment.type} that fails to load ({type(error).__name__}: {error})"
            raise MissingInputError(MissingInput("together", "", segment.part, detail)) from error
        return self._add(_LoadedSegment(key, segment.name, segment.digest, objects, needs))

    def _add(self, loaded: _LoadedSegment) -> _LoadedSegment:
        self._loaded[loaded.id] = loaded
        if not loaded.objects:  # A replayed statement that binds nothing
            loaded.entry_points.clear()
        for number, value in enumerate(loaded.objects):
            if has_identity(value) or (type(value) in (tuple, frozenset) and value):
                self._located.setdefault(id(value), (loaded.id, number))
        return loaded

    def _forget(self, keys: Iterable[str]) -> list[_LoadedSegment]:
        gone = [self._loaded.pop(key) for key in keys]
        for loaded in gone:
            for value in loaded.objects:
                if self._located.get(id(value), ("",))[0] == loaded.id:
                    del self._located[id(value)]
        return gone

    def _with_dependents(self, keys: Iterable[str]) -> list[str]:
        found = set(keys)
        for key, loaded in self._loaded.items():  # A segment is added after those that it needs.
            if not found.isdisjoint(loaded.needs):
                found.add(key)
        return [key for key in self._loaded if key in found]

    def take_fingerprints(self) -> set[str]:
        """Note how the loaded values stand. Returns the globals that their functions refer to."""
        for loaded in self._watched():
            if loaded.fingerprint is None and not loaded.unpicklable:
                graph = self._fingerprint(loaded)
                loaded.fingerprint = graph.fingerprint
                loaded.names = graph.names
                loaded.opaque = graph.opaque
                loaded.pointers = graph.pointers
                loaded.packages = graph.packages
        self._graphs.just_mapped.clear()
        return {name for loaded in self._used.values() for name in loaded.names}

    def _watched(self) -> list[_LoadedSegment]:
        """The segments that the current part could change.

        Native code behind an unpicklable value may point to anything that this process has.
        """
        if self.watches_everything or any(loaded.unpicklable for loaded in self._used.values()):
            return [
                loaded
                for loaded in self._loaded.values()
                if not loaded.unpicklable or loaded.id in self._used
            ]
        return list(self._used.values())

    def _fingerprint(self, loaded: _LoadedSegment) -> Graph:
        return self._graphs.fingerprint(
            [loaded.objects[number] for number in sorted(loaded.entry_points)], loaded.id
        )

    def changed(self, threads_ran: bool) -> list[str]:
        """The segments that changed, with those that point into them.

        An unpicklable one always counts, as nobody can tell. With `threads_ran`, so does every mutable one
        that the part used: a thread may have changed it before its fingerprint was taken.
        """
        self._graphs.just_mapped.clear()
        return self._with_dependents(
            loaded.id
            for loaded in self._watched()
            if loaded.unpicklable
            or (threads_ran and loaded.id in self._used and has_identity(loaded.objects[0]))
            or self._fingerprint(loaded).fingerprint != loaded.fingerprint
        )

    def taken_by_libraries(self) -> list[str]:
        """The segments that the part used and of which a library now has an object, with their dependents."""
        return self._with_dependents(
            key for key, loaded in self._used.items() if self._owner_of(loaded.objects)
        )

    def save(
        self, values: dict[str, object], changed: list[str], wanted: set[str], manifest: Manifest
    ) -> None:
        """Save `values` by name, and those of the `changed` segments that are `wanted` later."""
        old = self._forget(changed)
        # A value that is saved anyway keeps its move: a part beside this one may have given it another name.
        saved = set(map(id, values.values()))
        wanted = wanted.union(loaded.id for loaded in old if id(loaded.objects[0]) in saved)
        kept = [loaded for loaded in old if loaded.id in wanted]
        new_keys = {
            loaded.id: manifest.segment_id(f"{loaded.name}~{digest_of(loaded.id.encode())[:8]}")
            for loaded in kept
        }
        roots = {new_keys[loaded.id]: (loaded.name, loaded.objects[0]) for loaded in kept}
        roots |= {manifest.segment_id(name): (name, value) for name, value in values.items()}
        placed = self._place_all(roots, manifest)
        manifest.names |= {name: reference(*placed[manifest.segment_id(name)]) for name in values}
        for loaded in old:
            manifest.read_segments[loaded.id] = loaded.stamp
            if loaded.id in wanted:
                manifest.moves[loaded.id] = self._move(
                    loaded, new_keys[loaded.id], placed[new_keys[loaded.id]], manifest
                )
            else:
                manifest.moves[loaded.id] = Move(manifest.part, None)
        manifest.read_segments |= self._released
        manifest.moves |= dict.fromkeys(self._released, Move(manifest.part, None))
        self._mark_hidden_sharing(manifest)

    def _mark_hidden_sharing(self, manifest: Manifest) -> None:
        """Mark a new segment as unpicklable if pickling would break its sharing with another.

        A model that saves its layers its own way would come back without the one that has a name.
        """
        for outer in [loaded for loaded in self._loaded.values() if not loaded.unpicklable]:
            reached = {pointer for value in outer.opaque for pointer in self._graphs.trace(value).pointers}
            hidden = (
                p for p in reached - outer.pointers if not isinstance(self._loaded[p[0]].objects[p[1]], _CODE)
            )
            for inner in sorted({key for key, _ in hidden} - {outer.id}):
                newer, older = sorted((outer.id, inner), key=list(self._loaded).index, reverse=True)
                if segment := manifest.segments.get(newer):
                    self._loaded[newer].unpicklable = True
                    self._loaded[newer].needs.add(older)
                    why = f"a part of {describe(self._loaded[older].name)}"
                    manifest.segments[newer] = replace(
                        segment, unpicklable_reason=why, needs=(*segment.needs, older)
                    )

    def _place_all(self, roots: dict[str, tuple[str, object]], manifest: Manifest) -> dict[str, Location]:
        """Find or write a segment for each root. `roots` has a name and a value for each segment's id."""
        placed: dict[str, Location] = {}
        reasons: dict[str, str] = {}
        for key, (name, value) in roots.items():
            try:
                placed[key] = self._located.get(id(value)) or self._write(key, name, value, manifest)
            except UnpicklableError as error:
                reasons[key] = str(error)
        # Last, so that what cannot be saved claims nothing that can.
        for key, reason in reasons.items():
            name, value = roots[key]
            placed[key] = self._located.get(id(value)) or self._write(key, name, value, manifest, reason)
        return placed

    def _write(
        self, key: str, name: str, value: object, manifest: Manifest, reason: str | None = None
    ) -> Location:
        """Add a segment to the manifest. With a `reason` why it is unpicklable, it is only traced."""
        graph = self._graphs.trace(value) if reason else self._graphs.write(value, key, self._blobs)
        if not reason and "weakref" in graph.packages and self._points_weakly_outside(graph):
            raise UnpicklableError("a weak reference to another variable's value")
        if owner := self._owner_of(graph.objects):
            if not reason:
                raise UnpicklableError(f"an object that the library {owner} has too")
            graph.packages.add(owner)
        digest = digest_of(repr(graph.blobs or manifest.started).encode())
        needs = tuple(sorted(graph.needs))
        manifest.segments[key] = Segment(
            manifest.part, name, digest, graph.blobs, needs, graph.size, _type_name(value), reason
        )
        self._add(
            _LoadedSegment(
                key,
                name,
                digest,
                graph.objects,
                graph.needs,
                graph.names,
                bool(reason),
                graph.opaque,
                graph.pointers,
                fingerprint=graph.fingerprint or None,
                packages=graph.packages,
            )
        )
        return key, 0

    def _points_weakly_outside(self, graph: Graph) -> bool:
        """Whether a graph has a weak reference whose target its saved form would keep alive."""
        named = {id(value) for value in vars(sys.modules["__main__"]).values()} - {id(graph.objects[0])}
        targets = (id(each()) for each in graph.objects if type(each) is weakref.ref)
        return any(target in self._located or target in named for target in targets)

    def _move(self, loaded: _LoadedSegment, new_key: str, root: Location, manifest: Manifest) -> Move:
        """Record where each object of a changed segment lives now, so that older pointers can follow."""
        # What the root no longer holds may still have a name somewhere else.
        detached = [
            value for value in loaded.objects[1:] if value is not None and id(value) not in self._located
        ]
        places: dict[int, Location] = {id(loaded.objects[0]): root}
        if detached:
            rest = f"{new_key}~rest"
            key, _ = self._place_all({rest: (loaded.name, detached)}, manifest)[rest]
            places |= {id(value): (key, number) for number, value in enumerate(self._loaded[key].objects)}
        for number, value in enumerate(detached):
            if id(value) not in places and id(value) not in self._located:  # Tracing passes over a class.
                alone = f"{new_key}~{number}"
                places[id(value)] = self._place_all({alone: (loaded.name, value)}, manifest)[alone]
        into: dict[str, int] = {root[0]: 0}
        table = array("i")
        for value in loaded.objects:
            key, number = self._located.get(id(value)) or places.get(id(value), root)
            table.extend((into.setdefault(key, len(into)), number))
        return Move(manifest.part, self._blobs.put(table.tobytes()), tuple(into))

    def reference_to(self, value: object) -> str | None:
        """The reference by which `load` finds a value; None if the value is in no segment."""
        location = self._located.get(id(value))
        return reference(*location) if location else None

    def release(self) -> None:
        """Let go of all objects, so that they can be freed."""
        self._loaded.clear()
        self._used.clear()
        self._retired.clear()


@contextmanager
def _saved_by(part: str) -> Iterator[None]:
    """Name the part that saved a blob in the error for its loss, so that the part can be run again."""
    try:
        yield
    except MissingBlobError as error:
        error.part = error.part or part
        raise


def _type_name(value: object) -> str:
    return type(value).__name__
