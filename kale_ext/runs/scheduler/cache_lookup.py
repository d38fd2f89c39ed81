"""The cache's part in a run.

A job comes from the cache whole or not at all: its parts may pass on things that only their process knows.
"""

import time
from dataclasses import replace
from typing import Literal

from kale_ext.model.cache import CacheEntry
from kale_ext.model.manifest import Manifest
from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part, Plan
from kale_ext.runs.cache.cache import Cache, as_of_now
from kale_ext.runs.cache.invalidation import Miss, doubt_reason
from kale_ext.runs.hooks import SchedulerHooks
from kale_ext.runs.recorder import Recorder
from kale_ext.runs.scheduler.ready_queue import ReadyQueue
from kale_ext.store.attempt import Attempt

Decision = Literal["run", "wait", "changed"]
""""changed": a result has come or gone, so the schedule must be looked at again."""


class CacheLookup:
    def __init__(
        self, plan: Plan, cache: Cache, queue: ReadyQueue, recorder: Recorder, hooks: SchedulerHooks
    ) -> None:
        self._plan, self._cache, self._queue = plan, cache, queue
        self._recorder, self._hooks = recorder, hooks
        self._names: dict[str, str] = {}
        """The entry that stands for each finished part."""
        self._keys: dict[str, dict[str, str]] = {}
        self._missed: set[str] = set()

    def must_run(self, part: Part) -> bool:
        # In company, another run may make the result while this one waits for room.
        return (part.id in self._missed and not self._hooks.is_shared) or part.id in self._queue.redone

    def decide(self, part: Part, state: NamespaceState, may_wait: bool) -> Decision:
        if self.must_run(part):
            return "run"
        before, checked = self._queue.before_in_job(part.id), time.time()
        found: CacheEntry | Miss | None = self._cache.find(part, state, self._names.get(before or "", ""))
        if isinstance(found, CacheEntry) and before is None:
            found = self._with_its_job(found, part, may_wait)
        elif before and before not in self._queue.cached and isinstance(found, CacheEntry):
            found = Miss(f"it shares a process with {self._recorder.title(before)}, which ran")
        if found is None:
            return "wait"
        if isinstance(found, CacheEntry):
            try:
                self._use(found, part, checked, state)
                return "changed"
            except OSError:
                found = Miss("its earlier result has just been removed")
        self._missed.add(part.id)
        self._recorder.explain(part.id, found.reason)
        return "run"

    def _with_its_job(self, first: CacheEntry, part: Part, may_wait: bool) -> CacheEntry | Miss | None:
        """None while that depends on parts that have not ended."""
        queue, job = self._queue, self._queue.job[part.id]
        assumed, entry = {part.id: as_of_now(first, part)}, first
        for member in (queue.parts[key] for key in job[1:]):
            title = self._recorder.title(member.id)
            if (state := queue.state_for(member, assumed)) is None:
                return None if may_wait else Miss(f"it shares a process with {title}, which may have to run")
            found = self._cache.find(member, state, entry.name)
            if isinstance(found, Miss):
                return (
                    found
                    if member.step == part.step
                    else Miss(f"it shares a process with {title}, which must run")
                )
            assumed[member.id], entry = as_of_now(found, member), found
        return first

    def _use(self, entry: CacheEntry, part: Part, checked: float, state: NamespaceState) -> None:
        attempt = self._recorder.new_attempt(part)
        # When its files were checked is the moment to hold against other parts' writing.
        manifest = replace(self._cache.use(entry, part, attempt), started=checked, seconds=0.0)
        self._names[part.id] = entry.name
        self._queue.start(part)
        self._queue.finish(manifest, cached=True)
        self._recorder.explain(part.id, "", overrule=part.id in self._missed)
        self._recorder.finished(manifest, attempt, origin=entry.run)
        self._hooks.on_part_end(part, manifest, state)

    def starting(self, part: Part, state: NamespaceState) -> None:
        before = self._queue.before_in_job(part.id)
        self._keys[part.id] = self._cache.key(part, state, self._names.get(before or "", ""))
        if part.id not in self._missed:
            self._recorder.explain(part.id, "the run had to correct its plan")

    def keep(self, part: Part, manifest: Manifest, attempt: Attempt) -> None:
        """At once, not when it is settled: an entry says what it took, so a wrong one is never used."""
        if not manifest.traces:
            return
        if manifest.traces.uncacheable_reason and self._plan.options_of(part).cache is None:
            self._recorder.explain(
                part.id, doubt_reason(part, manifest.traces.uncacheable_reason), overrule=True
            )
        run = self._recorder.record
        self._names[part.id] = self._cache.keep(part, self._keys[part.id], manifest, attempt, run)
