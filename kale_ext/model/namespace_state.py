"""The notebook's namespace at one position, and the check that a part saw exactly that.

Parts run side by side, in an order that analysis guessed. Once all the parts above one have been checked,
their manifests are folded, in notebook order, into the state that Run All would have had there. If the part
took anything else, that is a conflict, and the part runs again. The scheduler, the cache and the last task of
a Kubeflow pipeline all make this one check.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from zlib import crc32

from kale_ext.model.manifest import (
    LIBRARY,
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
"""The start of the stamp of a segment that a part has changed in place."""


@dataclass(frozen=True, slots=True)
class Conflict:
    """A part used something as it was before a part above it changed it."""

    writer: str
    """The id of the part that made the change. Empty if no part did, as for a replayable statement."""
    subject: str
    """What was changed, as a message names it, such as "'rows'" or "the file data.csv"."""
    name: str | None = None
    """The variable or the piece of process state that was changed, if it was one."""


@dataclass(slots=True)
class NamespaceState:
    """The variables at one position in the notebook, as references to saved segments.

    The state holds no values, only what is needed to find them and to tell whether they have changed.
    """

    names: dict[str, str] = field(default_factory=dict)
    """The reference that each name is bound to, or UNSAVED."""
    writers: dict[str, str] = field(default_factory=dict)
    """The part that last bound or deleted each name. A name that a replayable statement bound has none."""
    segments: dict[str, Segment] = field(default_factory=dict)
    """Every segment saved so far, by id. A replayable statement counts as a segment without blobs."""
    moves: dict[str, Move] = field(default_factory=dict)
    """Where the objects of each changed segment went, by that segment's id."""

    @classmethod
    def of(
        cls, entries: Iterable[ReplayableStatement | Manifest], parameters: dict[str, str]
    ) -> "NamespaceState":
        """The state after these statements and manifests, which may be given in any order."""
        state = cls()
        state.extend(entries, parameters)
        return state

    def extend(self, entries: Iterable[ReplayableStatement | Manifest], parameters: dict[str, str]) -> None:
        """Apply, in notebook order, entries that are all below those applied so far.

        `parameters` are the run's overrides, as Python literals.
        """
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
        if replayable.convert:  # The text of a date is not that date.
            digest += f" {crc32(replayable.convert.encode())}"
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
        for name, update in manifest.updates.items():
            if self.updatable(name) is not None:
                key = split_reference(self.names[name])[0]
                self.segments[key] = self.segments[key].updated(update.items, manifest.segments[update.items])
                self.writers[name] = manifest.part
        self.moves |= manifest.moves

    def updatable(self, name: str) -> str | None:
        """Whether a `DictUpdate` may apply to a variable: the `replayable` that it would have, or None."""
        if not self.names.get(name):
            return None
        key, number = split_reference(self.names[name])
        segment = self.segments.get(key)
        if not segment or number or key in self.moves or segment.unpicklable_reason or segment.too_large:
            return None
        return key if not segment.part else "" if segment.type == "dict" else None

    def changes_inside(self, name: str, manifest: Manifest) -> bool:
        """Whether the next part changed an object that a variable leads to, without its unsaved large values.

        A process that has the variable's value, and cannot load it anew, would not see that change.
        """
        updated = (split_reference(self.names[each])[0] for each in manifest.updates if self.names.get(each))
        reached = set(self.reach([name]))
        large = {
            key
            for key in reached - self.moves.keys()
            if key in self.segments and self.segments[key].too_large
        }
        is_dropped = bool(large) and (name in manifest.names or large <= manifest.moves.keys())
        return not is_dropped and not reached.isdisjoint((*manifest.moves, *updated))

    def input_names(self, part: Part) -> tuple[str, ...]:
        """The variables and the process state that are loaded for a part."""
        implied = self.names if part.reads_all else self.process_state_names()
        return (*part.reads, *implied)

    def process_state_names(self) -> list[str]:
        """The names of the process state, which every part takes whether or not it reads them."""
        return [name for name in self.names if name.startswith(PROCESS_STATE)]

    def library_names(self) -> list[str]:
        """The names of the unknown libraries' state, which a part takes if it uses any unknown library."""
        return [name for name in self.names if name.startswith(LIBRARY)]

    def unpicklable_segments(self, names: Iterable[str]) -> dict[str, Segment]:
        """The segments that these names lead to and that exist only in a process, by the name."""
        found: dict[str, Segment] = {}
        candidates = {
            key for key, each in self.segments.items() if each.unpicklable_reason
        } - self.moves.keys()
        if candidates:
            for name in names:
                for key in filter(candidates.__contains__, self.reach([name], for_loading=True)):
                    found[self.segments[key].name if name in found else name] = self.segments[key]
        return found

    def large_segments(self, names: Iterable[str], for_loading: bool = False) -> dict[str, Segment]:
        """For each name that leads to values too large to save, the one of those that was made last."""
        candidates = [key for key, each in self.segments.items() if each.too_large and key not in self.moves]
        found: dict[str, Segment] = {}
        for name in names if candidates else ():
            reached = set(self.reach([name], for_loading))
            for key in filter(reached.__contains__, candidates):
                found[name] = self.segments[key]
        return found

    def stamp(self, segment: str) -> str:
        """A segment's version: a text that changes whenever loading the segment could give something else."""
        if move := self.moves.get(segment):
            return f"{MOVED} {' '.join(move.into) or move.part} {move.table}"
        return self.segments[segment].digest if segment in self.segments else ""

    def reach(self, names: Iterable[str], for_loading: bool = False) -> Iterator[str]:
        """Every segment, moved or not, that these names may lead to.

        `for_loading` leaves out those that a value too large to save only may share an object with.
        """
        pending = [split_reference(self.names[name])[0] for name in names if self.names.get(name)]
        seen = set(pending)
        while pending:
            segment = pending.pop()
            yield segment
            if move := self.moves.get(segment):
                onward = move.into
            else:
                found = self.segments.get(segment)
                onward = found.needs if found and not (for_loading and found.too_large) else ()
            pending += [other for other in onward if other not in seen]
            seen.update(onward)

    def leading_to(self, segments: set[str]) -> list[str]:
        """The names that may lead to any of these segments."""
        return [name for name in self.names if segments and not segments.isdisjoint(self.reach([name]))]

    def size_of(self, names: Iterable[str]) -> int:
        """The bytes that loading these names reads."""
        reached = self.reach(names, for_loading=True)
        loaded = (key for key in reached if key in self.segments and key not in self.moves)
        return sum(self.segments[key].size for key in loaded)

    def segments_to_save(
        self, part: Part, manifest: Manifest, changed: Collection[str], dead_variables: Iterable[str]
    ) -> set[str]:
        """Of the segments that a part changed, those that must be saved as a later part may reach them."""
        # Later parts read these names, which the part may have changed in place but has not bound anew.
        read_later = [name for name in part.saves if name.isidentifier() and name not in manifest.names]
        if not changed:
            return set()
        if part.saves_all or any(not manifest.read_names.get(name) for name in read_later):
            return set(self.reach(self.names.keys() - manifest.names.keys(), for_loading=True)) & set(changed)
        # A name that the part did not read may share the changed objects, unknown to analysis.
        rebound_or_dead = {*manifest.names, *dead_variables}
        others = [
            name
            for name in self.names
            if name not in rebound_or_dead
            and (name not in manifest.read_names or name.startswith((PROCESS_STATE, LIBRARY)))
        ]
        return set(self.reach([*read_later, *others], for_loading=True)) & set(changed)

    def conflict(self, manifest: Manifest) -> Conflict | None:
        """The first thing that the manifest's part took and that is different in this state.

        None means that the part saw what Run All would have shown it, so its result stands.
        """
        implied = self.process_state_names()
        if manifest.uses_unknown_libraries:
            implied += self.library_names()
        if manifest.read_every_variable:
            implied += filter(str.isidentifier, self.names)
        for name in (*manifest.read_names, *implied):
            if self.names.get(name) != manifest.read_names.get(name):
                return Conflict(self.writers.get(name, ""), describe(name), name)
        reached = set(self.reach(manifest.read_names)) if manifest.updates else set()
        for name, update in manifest.updates.items():
            if self.updatable(name) != update.replayable or split_reference(self.names[name])[0] in reached:
                return Conflict(self.writers.get(name, ""), describe(name), name)
            reached.add(split_reference(self.names[name])[0])
        for key, stamp in manifest.read_segments.items():
            if self.stamp(key) != stamp:
                segment = self.segments.get(key)
                items = self.segments[segment.updates[-1]] if segment and segment.updates else None
                last_change = self.moves.get(key) or items or segment
                writer = last_change.part if last_change else ""
                if segment:
                    return Conflict(writer, describe(segment.name), segment.name)
                return Conflict(writer, "a value")
        return None
