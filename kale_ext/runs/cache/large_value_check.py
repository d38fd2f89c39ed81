"""Decides whether a part that left values too large to save can be taken from the cache.

It can only if no later part will need them. They cannot be made later, as the files and the process may have
changed by then. So every part down to their last reader must be in the cache too.
"""

from collections.abc import Callable

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import describe
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, ReplayableStatement, title_of
from kale_ext.runs.cache.cache import Cache, manifest_for, restorable_states
from kale_ext.runs.cache.invalidation import Miss
from kale_ext.runs.request import RunRequest
from kale_ext.runs.selection import StepSelection


class LargeValueCheck:
    """Looks down the notebook from a cache entry, as far as its large values are read."""

    def __init__(self, request: RunRequest, selection: StepSelection, cache: Cache) -> None:
        self._request = request
        self._plan = plan = selection.plan
        self._cache = cache
        items: list[Part | ReplayableStatement] = [*plan.parts, *plan.replayables]
        self._items = sorted(items, key=lambda item: item.position)
        self._jobs = {part: job.parts for job in plan.jobs for part in job.parts}
        self._cleared: set[tuple[str, str]] = set()
        """The parts and entries that the last look has passed, and that so need no look of their own."""

    def applies(self, part: Part, entry: CacheEntry) -> bool:
        """Whether an entry leaves large values, or another part of its job did when it last ran."""
        others = (self._cache.entries.latest(key) for key in self._jobs[part.id] if key != part.id)
        return any(each and each.manifest.leaves_large_values for each in (entry, *others))

    def miss(
        self,
        part: Part,
        entry: CacheEntry,
        state: NamespaceState,
        cached_entry: Callable[[str], str | None],
    ) -> Miss | None:
        """Why a part must run although it has this entry. None if it need not.

        `cached_entry` names the entry from which a part above was taken, if it was.
        """
        if (part.id, entry.name) in self._cleared or not self.applies(part, entry):
            return None
        if self._runs_for_owner(part, entry, state, {}, cached_entry):
            return Miss("job", "it changes an object inside a value that was not saved")
        state, taken = state.copy(), {part.id: entry.name}
        files = restorable_states(entry)
        state.extend([manifest_for(part, entry)], self._request.stored_parameters)
        for item in (item for item in self._items if item.position > part.position):
            if isinstance(item, ReplayableStatement):
                state.extend([item], self._request.stored_parameters)
                continue
            if miss := self._kept(state, taken):
                return miss
            needed = self._needed(item.position, state, taken)
            if not needed and not any(self._jobs[key][-1] not in taken for key in taken):
                break
            job = self._jobs[item.id]
            above = job[job.index(item.id) - 1] if job[0] != item.id else None
            previous = (taken.get(above) or cached_entry(above)) if above else ""
            found = None if previous is None else self._cache.find(item, state, previous, files)
            if not isinstance(found, CacheEntry) or self._runs_for_owner(
                item, found, state, taken, cached_entry
            ):
                return _needed_by(item, *(needed or ("", item)))
            taken[item.id] = found.name
            files |= restorable_states(found)
            state.extend([manifest_for(item, found)], self._request.stored_parameters)
        if miss := self._kept(state, taken):
            return miss
        self._cleared = set(taken.items())
        return None

    def _runs_for_owner(
        self,
        part: Part,
        entry: CacheEntry,
        state: NamespaceState,
        taken: dict[str, str],
        cached_entry: Callable[[str], str | None],
    ) -> bool:
        """Whether a part will run despite its entry, as it changes what a value in some process holds."""
        if not entry.manifest.moves and not entry.manifest.updates:
            return False
        below = (each for each in self._plan.parts if each.position >= part.position)
        read = {name for each in below for name in state.input_names(each)}
        owned = state.large_segments(read) | state.unpicklable_segments(read)
        alive = (
            name for name, each in owned.items() if each.part not in taken and not cached_entry(each.part)
        )
        return any(state.changes_inside(name, entry.manifest) for name in alive)

    def _kept(self, state: NamespaceState, taken: dict[str, str]) -> Miss | None:
        """The miss for a variable that the run is to keep, and that these cached parts have not saved."""
        for name, segment in state.large_segments(self._request.options["keep"], for_loading=True).items():
            if segment.part in taken:
                return Miss("unsaved-output", f"{describe(name)} is needed now, and was not saved")
        return None

    def _needed(self, position: int, state: NamespaceState, taken: dict[str, str]) -> tuple[str, Part] | None:
        """A large value that only these cached parts make, and its next reader from this position on."""
        large = state.large_segments(state.names)
        names = {name: each.name for name, each in large.items() if each.part in taken}
        for part in (part for part in self._plan.parts if names and part.position >= position):
            if read := sorted(names.keys() & state.input_names(part)):
                return names[read[0]], part
        return None


def _needed_by(running: Part, name: str, reader: Part) -> Miss:
    if not name:
        return Miss("job", f"it is cached together with {title_of(running.step)}, which must run")
    verb = "needs" if reader is running else "may need"
    return Miss(
        "large-value", f"{title_of(reader.step)} {verb} {describe(name)}, which was too large to save"
    )
