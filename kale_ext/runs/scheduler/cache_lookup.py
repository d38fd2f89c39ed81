"""Takes ready parts from the cache, and adds the results of those that ran.

A job comes from the cache whole or not at all: its parts may pass on things that only their process knows.
"""

import logging
import time
from dataclasses import replace
from typing import Literal

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import CodeSpan, Part, Plan
from kale_ext.runs.cache.cache import Cache, manifest_for, moved_code, restorable_states
from kale_ext.runs.cache.invalidation import Miss, uncacheable
from kale_ext.runs.cache.large_value_check import LargeValueCheck
from kale_ext.runs.cache.output_files import Restoration
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.missing_seeds import MissingSeeds
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.store.attempt import Attempt

_LOG = logging.getLogger(__name__)

Lookup = Literal["hit", "miss", "undecided"]
""""undecided": whether the rest of the part's job is cached depends on parts that have not ended."""


class CacheLookup:
    """The scheduler's use of the cache during one run."""

    def __init__(
        self,
        plan: Plan,
        cache: Cache,
        large_values: LargeValueCheck,
        queue: ReadyQueue,
        recorder: Recorder,
        hooks: SchedulerHooks,
    ) -> None:
        self._plan = plan
        self._cache = cache
        self._large_values = large_values
        self._queue = queue
        self._recorder = recorder
        self._hooks = hooks
        self._entry_names: dict[str, str] = {}
        """The name of each finished part's cache entry."""
        self._keys: dict[str, dict[str, str]] = {}
        """The cache key of each part that was started."""
        self._missed: dict[str, bool] = {}
        """The parts that the cache had nothing for, each with whether it was asked in the part's turn."""
        self._reusable: set[str] = set()
        self._missing_seeds = MissingSeeds(recorder)
        self._taken: dict[str, float] = {}
        """When each cached part was taken from the cache."""
        self._restorations: dict[str, Restoration] = {}
        self.moved_code: dict[str, tuple[CodeSpan, ...]] = {}
        """`Task.moved_code`, for the parts that have been taken from the cache."""

    def must_run(self, part: Part) -> bool:
        """Whether there is no point in asking the cache for this part again."""
        if part.id in self._queue.redone:
            return True
        # Where the cache is shared, another run may add the result while this one waits for resources.
        if part.id not in self._missed or self._hooks.is_shared:
            return False
        # An earlier answer may rest on a file or a value that the parts above have put right since.
        return self._missed[part.id] or part.id != self._queue.turn()

    def try_cache(self, part: Part, state: NamespaceState, may_wait: bool) -> Lookup:
        """Finish the part from the cache if it can be. On a miss, the reason goes into the run's record."""
        if self.must_run(part):
            return "miss"
        checked = time.time()
        found = self._find(part, state, may_wait)
        if isinstance(found, CacheEntry) and self._large_values.applies(part, found):
            found = self._check_large_values(found, part, state)
        outdated: list[str] = []
        if isinstance(found, CacheEntry) and (outdated := self._cache.files_to_restore(found)):
            found = self._in_order(found, part, outdated)
        if found is None:
            return "undecided"
        if isinstance(found, CacheEntry) and not self._hooks.claim_entry(found, part, outdated):
            found = Miss("output-file", "another trial is using its files")
        if isinstance(found, CacheEntry):
            try:
                self._use(found, part, checked, state, outdated)
                return "hit"
            except OSError:
                _LOG.debug("The cache entry %s cannot be read", found.name, exc_info=True)
                found = Miss("entry-removed", "its earlier result has just been removed, or is damaged")
        if part.id not in self._missed:
            _LOG.debug("Cache miss for %s (%s): %s", part.id, found.code, found.reason)
        is_second_answer = self._missed.get(part.id) is False and not self._hooks.is_shared
        self._missed[part.id] = part.id == self._queue.turn()
        self._recorder.explain(part.id, found.code, found.reason, overrule=is_second_answer)
        return "miss"

    def on_start(self, part: Part, state: NamespaceState) -> None:
        """Work out the cache key of a part that is about to run."""
        self._taken.pop(part.id, None)
        if part.id in self._restorations:
            self._restorations.pop(part.id).undo()
        self._keys[part.id] = self._cache.key(part, state, self._previous_entry(part))
        if part.id not in self._missed:
            self._recorder.explain(part.id, "replanned", "the run had to correct its plan")

    def add(self, part: Part, manifest: Manifest, attempt: Attempt) -> None:
        """Add a part's result to the cache.

        That need not wait for the commit: an entry says which inputs it took, so a wrong one is never used.
        """
        if not manifest.traces:
            return
        if manifest.is_never_cached or (
            manifest.traces.uncacheable_reason and self._plan.options_of(part).cache is None
        ):
            miss = uncacheable(part, manifest, manifest.traces.uncacheable_reason)
            self._recorder.explain(part.id, miss.code, miss.reason, overrule=True)
        elif self._plan.options_of(part).cache is not False:
            self._reusable.add(part.id)
        options = self._plan.options_of(part)
        if options.cache is not False:
            self._missing_seeds.add(manifest, manifest.traces.missing_seed if options.cache is None else "")
        key, run = self._keys[part.id], self._recorder.record
        self._entry_names[part.id] = self._cache.add(
            part, key, manifest, attempt, run, self.is_reusable(part.id)
        )

    def cached_stopwatches(self, part: Part, state: NamespaceState) -> dict[str, float]:
        """The part's stopwatches that a cached part started, each with how many seconds ago it was taken."""
        taken = {name: self._taken.get(state.writers.get(name, "")) for name in part.clocks.stopwatches}
        return {name: time.time() - when for name, when in taken.items() if when}

    def is_reusable(self, part: str) -> bool:
        """Whether a part has run, and the next run can take its result from the cache."""
        return part in self._reusable

    def _previous_entry(self, part: Part) -> str:
        """The entry of the part before this one in its process; empty if there is none."""
        return self._entry_names.get(self._queue.previous_in_job(part.id) or "", "")

    def _find(self, part: Part, state: NamespaceState, may_wait: bool) -> CacheEntry | Miss | None:
        """The part's entry, if its whole job is cached. None while that is undecided."""
        found = self._cache.find(part, state, self._previous_entry(part))
        if isinstance(found, Miss):
            return found
        previous = self._queue.previous_in_job(part.id)
        if previous is None:
            return self._check_rest_of_job(found, part, may_wait)
        if previous not in self._queue.cached:
            return Miss("job", f"it shares a process with {self._recorder.title(previous)}, which ran")
        return found

    def _check_rest_of_job(self, first: CacheEntry, part: Part, may_wait: bool) -> CacheEntry | Miss | None:
        """`first`, the entry of a job's first part, if the job's other parts are cached too."""
        assumed, entry = {part.id: manifest_for(part, first)}, first
        files = restorable_states(first)
        for key in self._queue.job[part.id][1:]:
            member, title = self._queue.parts[key], self._recorder.title(key)
            state = self._queue.state_for(member, assumed)
            if state is None:
                if may_wait:
                    return None
                return Miss("job", f"it shares a process with {title}, which may have to run")
            found = self._cache.find(member, state, entry.name, files)
            if isinstance(found, Miss):
                if member.step == part.step:
                    return found
                return Miss("job", f"it shares a process with {title}, which must run")
            assumed[key] = manifest_for(member, found)
            files |= restorable_states(found)
            entry = found
        return first

    def _check_large_values(
        self, entry: CacheEntry, part: Part, state: NamespaceState
    ) -> CacheEntry | Miss | None:
        """The entry, unless a later part needs what it did not save. None until the part's turn."""
        if part.id != self._queue.turn():
            return None
        cached = self._queue.cached
        miss = self._large_values.miss(
            part, entry, state, lambda key: self._entry_names[key] if key in cached else None
        )
        if miss:
            self._queue.to_remake[part.id] = entry.manifest
        return miss or entry

    def _in_order(self, entry: CacheEntry, part: Part, outdated: list[str]) -> CacheEntry | Miss | None:
        """The entry of a part whose files must be put back. None until all above it has succeeded."""
        if part.id != self._queue.turn():
            return None
        first = self._queue.validator.next
        if first and first.id == part.id:
            return entry
        return Miss("output-file", f"its output {outdated[0]} changed")

    def _use(
        self, entry: CacheEntry, part: Part, checked: float, state: NamespaceState, outdated: list[str]
    ) -> None:
        attempt = self._recorder.new_attempt(part)
        # The part counts as having run when its files were checked, for the check against others' writes.
        manifest = self._cache.use(entry, part, attempt)
        manifest = replace(manifest, started=checked, seconds=0.0, working_seconds=0.0)
        if outdated:
            self._restorations[part.id] = self._cache.restore_files(entry, outdated, attempt)
            self._queue.restored[part.id] = outdated
            manifest.seconds = time.time() - checked
        _LOG.debug("Cache hit for %s: entry %s, of run %s", part.id, entry.name, entry.run)
        self._entry_names[part.id] = entry.name
        self._taken[part.id] = checked
        self.moved_code = self.moved_code | moved_code(part, entry)
        self._queue.start(part)
        self._queue.finish(manifest, cached=True)
        if part.id in self._missed:
            self._recorder.explain(part.id, "", "", overrule=True)
        self._recorder.finished(manifest, attempt, origin=entry.run)
        self._hooks.on_part_end(part, manifest, state)
