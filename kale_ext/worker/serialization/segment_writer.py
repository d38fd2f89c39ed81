"""Saves what one part has made or changed as new segments, and records where the changed objects went."""

import math
import sys
import weakref
from array import array
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from types import FunctionType

from kale_ext.model.manifest import SAME_NUMBERS, Manifest, Move, Segment, describe, is_variable, reference
from kale_ext.store.blobs import Blobs, digest_of
from kale_ext.worker.serialization.graphs import Graph, GraphSerializer
from kale_ext.worker.serialization.pickler import Location
from kale_ext.worker.serialization.saving_budget import SMALL_SECONDS, SavingBudget
from kale_ext.worker.serialization.saving_cost import TooCostlyError
from kale_ext.worker.serialization.segment_table import LoadedSegment, SegmentTable
from kale_ext.worker.serialization.stdlib import UnpicklableError

_CODE = (type, FunctionType)
"""What a library that saves a model its own way does not copy, but finds again by name."""


@dataclass(slots=True)
class _Root:
    """A value for which a segment is to be found or written."""

    name: str
    value: object
    max_seconds: float | None = None
    """The most that saving it may take, if the budget is not to decide."""
    earlier: LoadedSegment | None = None
    """The segment that it was the root of, before the part changed it."""
    given_up_at: float = 0.0
    packages: set[str] = field(default_factory=set)


@dataclass(slots=True)
class SegmentWriter:
    """Adds one part's segments, names and moves to its manifest."""

    table: SegmentTable
    graphs: GraphSerializer
    blobs: Blobs
    budget: SavingBudget
    owner_of: Callable[[list[object]], str | None]
    """Names a library that has one of the given objects. Those cannot be saved."""
    is_pointed_into: Callable[[str], bool]
    """Whether any name leads to more of a segment than its root."""
    manifest: Manifest

    def save(
        self, values: dict[str, object], changed: list[str], wanted: set[str], kept: Collection[str]
    ) -> None:
        """Save `values` by name, and those of the `changed` segments that are `wanted` later.

        The `kept` names and segments are saved whatever that costs.
        """
        manifest = self.manifest
        old = self.table.forget(changed)
        # A value that is saved anyway keeps its move: a part beside this one may have given it another name.
        saved = set(map(id, values.values()))
        new_keys: dict[str, str] = {}
        roots: dict[str, _Root] = {}
        for loaded in old:
            is_wanted = loaded.id in wanted or id(loaded.objects[0]) in saved
            if is_wanted or loaded.too_large or loaded.is_unwatched:
                key = manifest.segment_id(f"{loaded.name}~{digest_of(loaded.id.encode())[:8]}")
                # One that no later part reads is only listed, so that it can be made again on request.
                may_save = is_wanted or self.budget.is_irreplaceable
                limit = math.inf if loaded.id in kept else None if may_save else 0.0
                roots[key] = _Root(loaded.name, loaded.objects[0], limit, loaded, loaded.given_up_at)
                new_keys[loaded.id] = key
        for name, value in values.items():
            roots[manifest.segment_id(name)] = _Root(name, value, math.inf if name in kept else None)
        placed = self._place_all(roots)
        manifest.names |= {name: reference(*placed[manifest.segment_id(name)]) for name in values}
        for loaded in old:
            manifest.read_segments[loaded.id] = loaded.stamp
            new_key = new_keys.get(loaded.id)
            move = self._move(loaded, new_key, placed[new_key]) if new_key else Move(manifest.part, None)
            manifest.moves[loaded.id] = replace(move, is_assumed=loaded.too_large or loaded.is_unwatched)
        self._mark_hidden_sharing()

    def _mark_hidden_sharing(self) -> None:
        """Mark a new segment as unpicklable if pickling would break its sharing with another.

        A model that saves its layers its own way would come back without the one that has a name.
        """
        loaded, segments = self.table.loaded, self.manifest.segments
        for outer in [each for each in loaded.values() if not each.unpicklable]:
            reached = {pointer for value in outer.opaque for pointer in self.graphs.trace(value).pointers}
            hidden = (
                p for p in reached - outer.pointers if not isinstance(loaded[p[0]].objects[p[1]], _CODE)
            )
            for inner in sorted({key for key, _ in hidden if not loaded[key].too_large} - {outer.id}):
                newer, older = sorted((outer.id, inner), key=list(loaded).index, reverse=True)
                if segment := segments.get(newer):
                    loaded[newer].unpicklable = True
                    loaded[newer].needs.add(older)
                    why = f"a part of {describe(loaded[older].name)}"
                    segments[newer] = replace(segment, unpicklable_reason=why, needs=(*segment.needs, older))

    def _place_all(self, roots: dict[str, _Root]) -> dict[str, Location]:
        """Find or write a segment for each root, given by the id that its segment would have."""
        located = self.table.located
        placed: dict[str, Location] = {}
        reasons: dict[str, str] = {}
        too_large: list[str] = []
        for key, root in roots.items():
            try:
                placed[key] = located.get(id(root.value)) or self._write_if_cheap(key, root)
            except UnpicklableError as error:
                reasons[key] = str(error)
            except TooCostlyError:
                too_large.append(key)
        # Last, so that what is not saved claims nothing that is.
        for key in too_large:
            placed[key] = located.get(id(roots[key].value)) or self._leave_unsaved(key, roots[key])
        for key, reason in reasons.items():
            placed[key] = located.get(id(roots[key].value)) or self._write(key, roots[key], reason=reason)
        return placed

    def _write_if_cheap(self, key: str, root: _Root) -> Location:
        """Write a root's segment. Raises TooCostlyError if that takes longer than the budget allows."""
        rules = self.budget.rules
        limit = self.budget.to_save(root.name) if root.max_seconds is None else root.max_seconds
        if rules and key in (rules.left_unsaved or ()):
            raise TooCostlyError
        if limit == math.inf or not is_variable(root.name):
            return self._write(key, root)
        seconds = self.table.cost_of([root.value], key, root.packages).to_save
        if seconds > limit or limit <= root.given_up_at:
            raise TooCostlyError
        try:
            location = self._write(key, root, max_seconds=limit)
        except TooCostlyError:
            root.given_up_at = 2 * max(limit, SMALL_SECONDS)
            raise
        self.budget.spend(seconds)
        return location

    def _write(
        self, key: str, root: _Root, max_seconds: float = math.inf, reason: str | None = None
    ) -> Location:
        """Add a segment to the manifest. With a `reason` why it is unpicklable, it is only traced."""
        manifest, value = self.manifest, root.value
        graph = self.graphs.trace(value) if reason else self.graphs.write(value, key, self.blobs, max_seconds)
        if not reason and "weakref" in graph.packages and self._points_weakly_outside(graph):
            raise UnpicklableError("a weak reference to another variable's value")
        if owner := self.owner_of(graph.objects):
            if not reason:
                raise UnpicklableError(f"an object that the library {owner} has too")
            graph.packages.add(owner)
        digest = digest_of(repr(graph.blobs or manifest.started).encode())
        needs = tuple(sorted(graph.needs))
        manifest.segments[key] = Segment(
            manifest.part,
            root.name,
            digest,
            graph.blobs,
            needs,
            graph.size,
            type(value).__name__,
            reason,
            globals_read=tuple(sorted(graph.names)),
            has_secret=graph.has_secret,
        )
        self.table.add(
            LoadedSegment(
                key,
                root.name,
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

    def _leave_unsaved(self, key: str, root: _Root) -> Location:
        """Add a segment for a value that is too large to save. `LargeValues` fills in what it may hold."""
        manifest, rules, earlier = self.manifest, self.budget.rules, root.earlier
        version = (rules and rules.version) or digest_of(repr(manifest.started).encode())
        size = self.table.cost_of([root.value], key, root.packages).saved_size
        manifest.segments[key] = Segment(
            manifest.part, root.name, version, size=size, type=type(root.value).__name__, too_large=True
        )
        loaded = LoadedSegment(key, root.name, version, [root.value], set(), packages=root.packages)
        loaded.too_large, loaded.given_up_at = True, root.given_up_at
        if earlier and len(earlier.objects) > 1 and self.is_pointed_into(earlier.id):
            loaded.objects = earlier.objects
        self.table.add(loaded)
        return key, 0

    def _points_weakly_outside(self, graph: Graph) -> bool:
        """Whether a graph has a weak reference whose target its saved form would keep alive."""
        named = {id(value) for value in vars(sys.modules["__main__"]).values()} - {id(graph.objects[0])}
        targets = (id(each()) for each in graph.objects if type(each) is weakref.ref)
        return any(target in self.table.located or target in named for target in targets)

    def _move(self, loaded: LoadedSegment, new_key: str, root: Location) -> Move:
        """Record where each object of a changed segment lives now, so that older pointers can follow."""
        located, part = self.table.located, self.manifest.part
        holder = self.table.loaded[root[0]]
        if holder.too_large and (holder.objects is loaded.objects or not self.is_pointed_into(loaded.id)):
            return Move(part, SAME_NUMBERS, (holder.id,))
        # What the root no longer holds may still have a name somewhere else.
        detached = [value for value in loaded.objects[1:] if value is not None and id(value) not in located]
        places: dict[int, Location] = {id(loaded.objects[0]): root}
        if detached:
            key, _ = self._place_whole(f"{new_key}~rest", loaded.name, detached)
            places |= {
                id(value): (key, number) for number, value in enumerate(self.table.loaded[key].objects)
            }
        for number, value in enumerate(detached):
            if id(value) not in places and id(value) not in located:  # Tracing passes over a class.
                places[id(value)] = self._place_whole(f"{new_key}~{number}", loaded.name, value)
        into: dict[str, int] = {root[0]: 0}
        table = array("i")
        for value in loaded.objects:
            key, number = located.get(id(value)) or places.get(id(value), root)
            table.extend((into.setdefault(key, len(into)), number))
        return Move(part, self.blobs.put(table.tobytes(), may_hold_secret=False), tuple(into))

    def _place_whole(self, key: str, name: str, value: object) -> Location:
        return self._place_all({key: _Root(name, value, math.inf)})[key]
