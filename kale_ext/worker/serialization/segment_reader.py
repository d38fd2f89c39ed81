"""Finds the object that a reference names, and loads its segment if this process lacks it."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kale_ext.model.manifest import SAME_NUMBERS, MissingInput
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.store.blobs import Blobs, MissingBlobError
from kale_ext.worker.serialization.graphs import GraphSerializer
from kale_ext.worker.serialization.pickler import Location
from kale_ext.worker.serialization.segment_table import LoadedSegment, SegmentTable


class MissingInputError(Exception):
    """A part needs a value that this process cannot get."""

    def __init__(self, missing_input: MissingInput) -> None:
        self.missing_input = missing_input


@dataclass(slots=True)
class SegmentReader:
    """Loads the values of the namespace state above one part."""

    table: SegmentTable
    graphs: GraphSerializer
    state: NamespaceState
    blobs: Blobs
    replay: Callable[[str], list[object]]
    """Runs a replayable statement, given its id, and returns the values that it binds."""
    on_use: Callable[[LoadedSegment], None]
    """Is given each segment in which an object is found."""
    _move_tables: "dict[str, array[int]]" = field(default_factory=dict)

    def follow_moves(self, location: Location) -> Location:
        """Where the object that was at a location is now."""
        key, number = location
        while move := self.state.moves.get(key):
            if move.table is None:
                raise MissingInputError(MissingInput("name", "", move.part))
            place = 0
            if move.table != SAME_NUMBERS:
                if key not in self._move_tables:
                    with _saved_by(move.part):
                        self._move_tables[key] = array("i", self.blobs.read(move.table))
                place, number = self._move_tables[key][2 * number : 2 * number + 2]
            key = move.into[place]
        return key, number

    def locate(self, location: Location, needs: set[str] | None = None) -> object:
        """The object at a location, after any moves. The segment where it is found is added to `needs`."""
        key, number = self.follow_moves(location)
        loaded = self.segment(key)
        if number not in loaded.entry_points:
            loaded.entry_points.add(number)
            loaded.fingerprint = None
        if needs is not None:
            needs.add(key)
        self.on_use(loaded)
        return loaded.objects[number]

    def segment(self, key: str) -> LoadedSegment:
        return self.table.loaded.get(key) or self.table.add(self._updated(self._open(key)))

    def _updated(self, loaded: LoadedSegment) -> LoadedSegment:
        """Put the items that later parts stored into a dict that has just been loaded."""
        for key in self.state.segments[loaded.id].updates:
            loaded.objects[0].update(self.locate((key, 0), loaded.needs))  # type: ignore[attr-defined]
        return loaded

    def _open(self, key: str) -> LoadedSegment:
        """Load a segment from its blobs, or by replaying its statement if it has none."""
        segment = self.state.segments[key]
        if segment.too_large:
            raise MissingInputError(MissingInput("large", "", segment.part))
        if segment.unpicklable_reason:
            raise MissingInputError(MissingInput("together", "", segment.part, segment.unpicklable_reason))
        if not segment.blobs:
            graph = self.graphs.enumerate(self.replay(key), key)
            return LoadedSegment(key, segment.name, segment.digest, graph.objects, graph.needs)
        needs: set[str] = set()
        try:
            with _saved_by(segment.part):
                objects = self.graphs.read(segment.blobs, self.blobs, lambda inner: self.locate(inner, needs))
            if type(objects[0]).__name__ != segment.type:
                raise TypeError(f"it came back as a {type(objects[0]).__name__}")
        except (MissingInputError, MissingBlobError, MemoryError):
            raise
        except Exception as error:  # Any `__setstate__` of any library may have run.
            detail = f"a {segment.type} that fails to load ({type(error).__name__}: {error})"
            raise MissingInputError(MissingInput("together", "", segment.part, detail)) from error
        return LoadedSegment(key, segment.name, segment.digest, objects, needs)


@contextmanager
def _saved_by(part: str) -> Iterator[None]:
    """Name the part that saved a blob in the error for its loss, so that the part can be run again."""
    try:
        yield
    except MissingBlobError as error:
        error.part = error.part or part
        raise
