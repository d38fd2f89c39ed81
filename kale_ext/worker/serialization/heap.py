"""The segments that are alive in this process: loading them, and saving what is new or changed."""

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
from kale_ext.worker.serialization.graphs import Graph, Graphs
from kale_ext.worker.serialization.library_objects import LibraryObjects
from kale_ext.worker.serialization.pickler import Location, has_identity
from kale_ext.worker.serialization.stdlib import UnsaveableError

_CODE = (type, FunctionType)
"""A library that saves a model its own way finds the notebook's classes and functions by name."""


class MissingInputError(Exception):
    def __init__(self, need: MissingInput) -> None:
        self.missing_input = need


@dataclass(eq=False, slots=True)
class Live:
    id: str
    name: str
    stamp: str
    objects: list[object]
    needs: set[str]
    names: set[str] = field(default_factory=set)
    held: bool = False
    opaque: list[object] = field(default_factory=list)
    pointers: set[Location] = field(default_factory=set)
    entries: set[int] = field(default_factory=lambda: {0})
    """The objects that something outside points to."""
    fingerprint: bytes | None = None


class Heap:
    def __init__(self, library: LibraryObjects) -> None:
        self._lives: dict[str, Live] = {}
        self._located: dict[int, Location] = {}
        self._graphs = Graphs(library, self._located)
        self._touched: dict[str, Live] = {}
        self._tables: dict[str, array[int]] = {}
        self._retired: list[Live] = []  # Freeing them could run a clean-up that a later step suffers from.
        self._view = NamespaceState()
        self._blobs = Blobs([])
        self._replay: Callable[[str], list[object]] = lambda replayable: []

    def begin(self, view: NamespaceState, blobs: Blobs, replay: Callable[[str], list[object]]) -> None:
        """Start a part. What this process has from earlier parts stays, unless it has changed elsewhere."""
        self._view, self._blobs, self._replay = view, blobs, replay
        self._touched = {}
        self._forget(
            self._with_dependents(key for key, live in self._lives.items() if view.stamp(key) != live.stamp)
        )
        for live in self._lives.values():
            live.fingerprint = None

    def load(self, target: str) -> object:
        """Raises NeedError, with the name left for the caller to fill in."""
        return self._locate(split_reference(target))

    def _locate(self, location: Location, user: set[str] | None = None) -> object:
        key, number = location
        while move := self._view.moves.get(key):
            if move.table is None:
                raise MissingInputError(MissingInput("name", "", move.part))
            if key not in self._tables:
                with _saved_by(move.part):
                    self._tables[key] = array("i", self._blobs.read(move.table))
            place, number = self._tables[key][2 * number : 2 * number + 2]
            key = move.into[place]
        live = self._lives.get(key) or self._open(key)
        if number not in live.entries:
            live.entries.add(number)
            live.fingerprint = None
        if user is not None:
            user.add(key)
        self._touch(live)
        return live.objects[number]

    def _touch(self, live: Live) -> None:
        pending = [live]
        while pending:
            if (current := pending.pop()).id not in self._touched:
                self._touched[current.id] = current
                pending += (self._lives[key] for key in current.needs)

    def _open(self, key: str) -> Live:
        segment = self._view.segments[key]
        if segment.unpicklable_reason:
            raise MissingInputError(MissingInput("together", "", segment.part, segment.unpicklable_reason))
        if not segment.blobs:
            graph = self._graphs.enumerate(self._replay(key), key)
            return self._add(Live(key, segment.name, segment.digest, graph.objects, graph.needs))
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
        return self._add(Live(key, segment.name, segment.digest, objects, needs))

    def _add(self, live: Live) -> Live:
        self._lives[live.id] = live
        for number, value in enumerate(live.objects):
            if has_identity(value) or (type(value) in (tuple, frozenset) and value):
                self._located.setdefault(id(value), (live.id, number))
        return live

    def _forget(self, keys: Iterable[str]) -> list[Live]:
        gone = [self._lives.pop(key) for key in keys]
        for live in gone:
            for value in live.objects:
                if self._located.get(id(value), ("",))[0] == live.id:
                    del self._located[id(value)]
        self._retired += gone
        return gone

    def _with_dependents(self, keys: Iterable[str]) -> list[str]:
        found = set(keys)
        for key, live in self._lives.items():  # A segment is added after those that it needs.
            if not found.isdisjoint(live.needs):
                found.add(key)
        return [key for key in self._lives if key in found]

    def take_fingerprints(self) -> set[str]:
        """Note how all that is loaded stands. Returns the globals that its functions refer to."""
        for live in self._watched():
            if live.fingerprint is None and not live.held:
                graph = self._survey(live)
                live.fingerprint, live.names = graph.fingerprint, graph.names
                live.opaque, live.pointers = graph.opaque, graph.pointers
        self._graphs.just_mapped.clear()
        return {name for live in self._touched.values() for name in live.names}

    def _watched(self) -> list[Live]:
        """Native code behind a held value may point to anything that this process has."""
        if any(live.held for live in self._touched.values()):
            return [live for live in self._lives.values() if not live.held or live.id in self._touched]
        return list(self._touched.values())

    def _survey(self, live: Live) -> Graph:
        return self._graphs.survey([live.objects[number] for number in sorted(live.entries)], live.id)

    def changed(self, distrust: bool) -> list[str]:
        """The segments that changed, with those that point into them. Nobody can tell for a held one."""
        self._graphs.just_mapped.clear()
        return self._with_dependents(
            live.id
            for live in self._watched()
            if live.held
            or (distrust and live.id in self._touched and has_identity(live.objects[0]))
            or self._survey(live).fingerprint != live.fingerprint
        )

    def save(
        self, values: dict[str, object], changed: list[str], wanted: set[str], manifest: Manifest
    ) -> None:
        """Save `values` by name, and those of the `changed` segments that are `wanted` later."""
        old = self._forget(changed)
        kept = [live for live in old if live.id in wanted]
        homes = {live.id: f"{manifest.part}/{live.name}~{digest_of(live.id.encode())[:8]}" for live in kept}
        roots = {homes[live.id]: (live.name, live.objects[0]) for live in kept}
        roots |= {f"{manifest.part}/{name}": (name, value) for name, value in values.items()}
        placed = self._place_all(roots, manifest)
        manifest.names |= {name: reference(*placed[f"{manifest.part}/{name}"]) for name in values}
        for live in old:
            manifest.read_segments[live.id] = live.stamp
            if live.id in wanted:
                manifest.moves[live.id] = self._move(live, homes[live.id], placed[homes[live.id]], manifest)
            else:
                manifest.moves[live.id] = Move(manifest.part, None)
        self._hold_hidden_sharing(manifest)

    def _hold_hidden_sharing(self, manifest: Manifest) -> None:
        """A model that saves its layers its own way would come back without the one that has a name."""
        for outer in [live for live in self._lives.values() if not live.held]:
            reached = {pointer for value in outer.opaque for pointer in self._graphs.trace(value).pointers}
            hidden = (
                p for p in reached - outer.pointers if not isinstance(self._lives[p[0]].objects[p[1]], _CODE)
            )
            for inner in sorted({key for key, _ in hidden} - {outer.id}):
                newer, older = sorted((outer.id, inner), key=list(self._lives).index, reverse=True)
                if segment := manifest.segments.get(newer):
                    self._lives[newer].held = True
                    self._lives[newer].needs.add(older)
                    why = f"a part of {describe(self._lives[older].name)}"
                    manifest.segments[newer] = replace(
                        segment, unpicklable_reason=why, needs=(*segment.needs, older)
                    )

    def _place_all(self, roots: dict[str, tuple[str, object]], manifest: Manifest) -> dict[str, Location]:
        placed: dict[str, Location] = {}
        faults: dict[str, str] = {}
        for key, (name, value) in roots.items():
            try:
                placed[key] = self._located.get(id(value)) or self._write(key, name, value, manifest)
            except UnsaveableError as error:
                faults[key] = str(error)
        # Last, so that what cannot be saved claims nothing that can.
        for key, fault in faults.items():
            name, value = roots[key]
            placed[key] = self._located.get(id(value)) or self._write(key, name, value, manifest, fault)
        return placed

    def _write(
        self, key: str, name: str, value: object, manifest: Manifest, held: str | None = None
    ) -> Location:
        graph = self._graphs.trace(value) if held else self._graphs.write(value, key, self._blobs)
        digest = digest_of(repr(graph.blobs or manifest.started).encode())
        needs = tuple(sorted(graph.needs))
        manifest.segments[key] = Segment(
            manifest.part, name, digest, graph.blobs, needs, graph.size, _type_name(value), held
        )
        self._add(
            Live(
                key,
                name,
                digest,
                graph.objects,
                graph.needs,
                graph.names,
                bool(held),
                graph.opaque,
                graph.pointers,
            )
        )
        return key, 0

    def _move(self, live: Live, home: str, root: Location, manifest: Manifest) -> Move:
        # What the root no longer holds may still have a name somewhere else.
        strays = [value for value in live.objects[1:] if value is not None and id(value) not in self._located]
        places: dict[int, Location] = {id(live.objects[0]): root}
        if strays:
            (key, _), *_ = self._place_all({f"{home}~rest": (live.name, strays)}, manifest).values()
            places |= {id(value): (key, number) for number, value in enumerate(self._lives[key].objects)}
        into: dict[str, int] = {root[0]: 0}
        table = array("i")
        for value in live.objects:
            key, number = self._located.get(id(value)) or places.get(id(value), root)
            table.extend((into.setdefault(key, len(into)), number))
        return Move(manifest.part, self._blobs.put(table.tobytes()), tuple(into))

    def reference_to(self, value: object) -> str | None:
        location = self._located.get(id(value))
        return reference(*location) if location else None

    def release(self) -> None:
        self._lives.clear()
        self._touched.clear()
        self._retired.clear()


@contextmanager
def _saved_by(part: str) -> Iterator[None]:
    try:
        yield
    except MissingBlobError as error:
        error.part = error.part or part
        raise


def _type_name(value: object) -> str:
    return type(value).__name__
