"""The segments whose objects are in this process, and the segment in which each object lives."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from kale_ext.worker.serialization.pickler import Location, has_identity
from kale_ext.worker.serialization.saving_cost import Cost, estimate


@dataclass(eq=False, slots=True)
class LoadedSegment:
    """A segment whose objects are in memory. `Graph` and `Segment` explain the fields that they have too."""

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
    too_large: bool = False
    """If so, only its root is located, and nothing is known of what that holds."""
    is_unwatched: bool = False
    """Whether a fingerprint of it was given up, so that the current part counts as having changed it."""
    given_up_at: float = 0.0
    """The most seconds that have not been enough to save it."""

    @property
    def can_change(self) -> bool:
        if self.too_large:
            return type(self.objects[0]) not in (str, bytes)
        return any(map(has_identity, self.objects))

    @property
    def located_objects(self) -> list[object]:
        return self.objects[:1] if self.too_large else self.objects


class SegmentTable:
    """The loaded segments by id, and their objects' locations by `id`."""

    def __init__(self) -> None:
        self.loaded: dict[str, LoadedSegment] = {}
        self.located: dict[int, Location] = {}

    def add(self, loaded: LoadedSegment) -> LoadedSegment:
        self.loaded[loaded.id] = loaded
        if not loaded.objects:  # A replayed statement that binds nothing
            loaded.entry_points.clear()
        for number, value in enumerate(loaded.located_objects):
            if loaded.too_large or has_identity(value) or (type(value) in (tuple, frozenset) and value):
                self.located.setdefault(id(value), (loaded.id, number))
        return loaded

    def forget(self, keys: Iterable[str]) -> list[LoadedSegment]:
        gone = [self.loaded.pop(key) for key in keys]
        for loaded in gone:
            for value in loaded.located_objects:
                if self.located.get(id(value), ("",))[0] == loaded.id:
                    del self.located[id(value)]
        return gone

    def with_dependents(self, keys: Iterable[str], with_large: bool = True) -> list[str]:
        """These segments and those that point into them, in the order in which they were added.

        `with_large` is whether to count the values that are too large to save, and only may point there.
        """
        found, count = set(keys), 0
        while len(found) > count:  # Mostly a segment is added after those that it needs.
            count = len(found)
            for key, loaded in self.loaded.items():
                if not found.isdisjoint(loaded.needs) and (with_large or not loaded.too_large):
                    found.add(key)
        return [key for key in self.loaded if key in found]

    def cost_of(self, roots: Iterable[object], segment: str, packages: set[str] | None = None) -> Cost:
        """The estimated cost of a pass over what the roots reach, less what lives in other segments."""
        return estimate(
            roots,
            lambda value: self.located.get(id(value), (segment,))[0] != segment,
            set() if packages is None else packages,
        )
