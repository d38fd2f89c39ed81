"""The notebook's state at one position, and the check that a part saw that state."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from os import sep
from os.path import dirname

from kale_ext.model.manifest import (
    PROCESS_STATE,
    Manifest,
    Move,
    Segment,
    describe,
    reference,
    split_reference,
)
from kale_ext.model.plan import Part, ReplayableStatement

MOVED = "moved by"
"""Starts the stamp of a segment that a part has changed."""


@dataclass(frozen=True, slots=True)
class Conflict:
    """A part used something as it was before `writer`, which is above it, changed it."""

    writer: str
    subject: str


@dataclass(slots=True)
class NamespaceState:
    names: dict[str, str] = field(default_factory=dict)
    writers: dict[str, str] = field(default_factory=dict)
    """The part that last bound or deleted each name."""
    segments: dict[str, Segment] = field(default_factory=dict)
    moves: dict[str, Move] = field(default_factory=dict)

    @classmethod
    def of(
        cls, entries: Iterable[ReplayableStatement | Manifest], parameters: dict[str, str]
    ) -> "NamespaceState":
        state = cls()
        state.extend(entries, parameters)
        return state

    def extend(self, entries: Iterable[ReplayableStatement | Manifest], parameters: dict[str, str]) -> None:
        """Apply entries that are all below those applied so far. `parameters` are the run's overrides."""
        for entry in sorted(entries, key=lambda entry: entry.position):
            if isinstance(entry, ReplayableStatement):
                self._add_replayable(entry, parameters)
            else:
                self._add_manifest(entry)

    def copy(self) -> "NamespaceState":
        return NamespaceState(dict(self.names), dict(self.writers), dict(self.segments), dict(self.moves))

    def _add_replayable(self, replayable: ReplayableStatement, parameters: dict[str, str]) -> None:
        name = replayable.binds[0] if replayable.binds else ""
        digest = parameters.get(name, replayable.code) if replayable.is_parameter else replayable.code
        needs = tuple(split_reference(used)[0] for used in replayable.uses.values())
        self.segments[replayable.id] = Segment("", name, digest, needs=needs)
        for number, bound in enumerate(replayable.binds):
            self.names[bound] = reference(replayable.id, number)
            self.writers.pop(bound, None)

    def _add_manifest(self, manifest: Manifest) -> None:
        for name, target in manifest.names.items():
            self.writers[name] = manifest.part
            if target is None:
                self.names.pop(name, None)
            else:
                self.names[name] = target
        self.segments |= manifest.segments
        self.moves |= manifest.moves

    def process_state_names(self) -> list[str]:
        return [name for name in self.names if name.startswith(PROCESS_STATE)]

    def stamp(self, segment: str) -> str:
        """Changes whenever loading the segment could give something else."""
        if move := self.moves.get(segment):
            return f"{MOVED} {move.part} {move.table}"
        return self.segments[segment].digest if segment in self.segments else ""

    def reach(self, names: Iterable[str]) -> Iterator[str]:
        """Every segment, moved or not, that loading these names may go through."""
        pending = [split_reference(self.names[name])[0] for name in names if self.names.get(name)]
        seen = set(pending)
        while pending:
            yield (segment := pending.pop())
            if move := self.moves.get(segment):
                onward = move.into
            else:
                onward = self.segments[segment].needs if segment in self.segments else ()
            pending += [other for other in onward if other not in seen]
            seen.update(onward)

    def size_of(self, names: Iterable[str]) -> int:
        """The bytes that loading these names reads."""
        loaded = (key for key in self.reach(names) if key in self.segments and key not in self.moves)
        return sum(self.segments[key].size for key in loaded)

    def wanted_after(
        self, part: Part, manifest: Manifest, changed: Collection[str], spent: Iterable[str]
    ) -> set[str]:
        """Of the segments that a part changed, those that a later part may reach."""
        foreseen = [name for name in part.saves if name.isidentifier() and name not in manifest.names]
        if not changed or part.saves_all or any(not manifest.read_names.get(name) for name in foreseen):
            return set(changed)
        passed = {*manifest.names, *spent}
        others = (
            name for name in self.names if name not in manifest.read_names or name.startswith(PROCESS_STATE)
        )
        return set(self.reach([*foreseen, *(name for name in others if name not in passed)])) & set(changed)

    def conflict(self, manifest: Manifest) -> Conflict | None:
        """The first thing that the manifest's part took and that is different in this view."""
        for name in (*manifest.read_names, *self.process_state_names()):
            if self.names.get(name) != manifest.read_names.get(name):
                return Conflict(self.writers.get(name, ""), describe(name))
        for key, stamp in manifest.read_segments.items():
            if self.stamp(key) != stamp:
                segment, move = self.segments.get(key), self.moves.get(key)
                writer = move.part if move else segment.part if segment else ""
                return Conflict(writer, describe(segment.name) if segment else "a value")
        return None


def shared_file(writer: Manifest, reader: Manifest) -> str | None:
    """A file that one part wrote and the other read, or would have found in a folder that it listed."""
    read = set(reader.files_read)
    return next((p for p in writer.files_written if p in read or f"{dirname(p) or '.'}{sep}" in read), None)


def file_conflict(earlier: Manifest, later: Manifest) -> Conflict | None:
    """A file that both parts used, at least one of them writing, when they did not run in order."""
    if earlier.started + earlier.seconds <= later.started:
        return None
    both_wrote = min(set(earlier.files_written).intersection(later.files_written), default=None)
    path = shared_file(later, earlier) or shared_file(earlier, later) or both_wrote
    return Conflict(earlier.part, f"the file {path}") if path else None
